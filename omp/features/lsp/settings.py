"""Settings of language servers."""

from typing import Any

from msgspec import Struct

from omp.base.settings.setting import Seconds, Setting


class LanguageServer(Struct, frozen=True, rename="camel", omit_defaults=True, forbid_unknown_fields=True):
    """An entry with the name of a built-in server changes only the keys that it gives."""

    command: str | list[str] = ""
    extensions: list[str] = []
    settings: dict[str, Any] = {}
    initialization_options: dict[str, Any] = {}
    enabled: bool = True


LSP_ENABLED = Setting[bool]("lsp.enabled", True, "Use language servers in trusted projects.")
LSP_SERVERS = Setting[dict[str, LanguageServer]](
    "lsp.servers", {}, "Language servers by name: `{zls: {command: zls, extensions: [zig]}}`."
)
LSP_WAIT = Setting[Seconds](
    "lsp.waitSeconds", 2, "How long the result of an edit may wait for a language server's diagnostics."
)
