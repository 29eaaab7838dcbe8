"""The servers that omp knows, and the user's changes to that list."""

import os
import shlex
from pathlib import PurePath

from msgspec.structs import asdict, replace

from omp.base.errors import OmpError
from omp.features.lsp.settings import LSP_SERVERS, LanguageServer

PYTHON = ["py", "pyi"]
SCRIPT = ["ts", "tsx", "mts", "cts", "js", "jsx", "mjs", "cjs"]
# Of several for one kind of file, the first that starts is used.
KNOWN = {
    "pyright": LanguageServer("pyright-langserver --stdio", PYTHON),
    "basedpyright": LanguageServer("basedpyright-langserver --stdio", PYTHON),
    "ty": LanguageServer("ty server", PYTHON),
    "pylsp": LanguageServer("pylsp", PYTHON),
    "typescript": LanguageServer(
        "typescript-language-server --stdio",
        SCRIPT,
        # The first would download packages; the second gives partial answers while a project loads.
        initialization_options={
            "disableAutomaticTypingAcquisition": True,
            "tsserver": {"useSyntaxServer": "never"},
        },
    ),
    "tsc": LanguageServer("tsc --lsp --stdio", SCRIPT),
    "gopls": LanguageServer("gopls", ["go"]),
    "rust-analyzer": LanguageServer(
        "rust-analyzer",
        ["rs"],
        # These would run a build.rs or a macro that the model has just written, and nobody has approved.
        initialization_options={
            "cargo": {"buildScripts": {"enable": False}},
            "procMacro": {"enable": False},
            "checkOnSave": False,
        },
    ),
    "clangd": LanguageServer("clangd", ["c", "h", "cc", "cpp", "cxx", "hh", "hpp", "hxx"]),
}
_LANGUAGE_IDS = {
    **dict.fromkeys(PYTHON, "python"),
    **dict.fromkeys(("ts", "mts", "cts"), "typescript"),
    **dict.fromkeys(("js", "mjs", "cjs"), "javascript"),
    **dict.fromkeys(("h", "cc", "cxx", "hh", "hpp", "hxx"), "cpp"),
    "tsx": "typescriptreact",
    "jsx": "javascriptreact",
    "rs": "rust",
    "rb": "ruby",
    "cs": "csharp",
    "kt": "kotlin",
    "sh": "shellscript",
    "hs": "haskell",
    "ex": "elixir",
    "ml": "ocaml",
}


def configured(own: dict[str, LanguageServer]) -> dict[str, LanguageServer]:
    """The enabled servers, with the user's own entries first."""
    servers = {}
    for name, entry in own.items():
        given = {key: value for key, value in asdict(entry).items() if value or key == "enabled"}
        server = replace(KNOWN.get(name, entry), **given)
        servers[name] = replace(server, extensions=[each.lstrip("*.").lower() for each in server.extensions])
    servers |= {name: server for name, server in KNOWN.items() if name not in own}
    return {name: server for name, server in servers.items() if server.enabled}


def command_of(name: str, server: LanguageServer) -> list[str]:
    try:
        words = shlex.split(server.command) if isinstance(server.command, str) else server.command
    except ValueError as error:
        raise OmpError(f"{LSP_SERVERS.key}: the command of {name} cannot be read: {error}.") from None
    if not (words and server.extensions):
        raise OmpError(f"{LSP_SERVERS.key}: {name} needs a command and extensions.")
    return [os.path.expanduser(words[0]), *words[1:]]


def extension_of(path: PurePath) -> str:
    return path.suffix[1:].lower()


def language_id(path: PurePath) -> str:
    return _LANGUAGE_IDS.get(extension_of(path), extension_of(path))
