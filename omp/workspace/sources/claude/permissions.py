"""Claude Code's permission rules: `Bash(git push:*)`, `Read(./.env)`, `WebFetch(domain:a.org)`, `mcp__db`."""

import os
import re
from collections.abc import Callable, Iterable
from fnmatch import fnmatchcase
from functools import lru_cache
from pathlib import Path
from urllib.parse import urlsplit

from omp.base.errors import OmpError, did_you_mean
from omp.base.project import Project
from omp.base.settings.setting import as_text
from omp.workspace.running.shell import patterns
from omp.workspace.search import globs
from omp.workspace.sources.claude import tools
from omp.workspace.sources.claude.tools import Call

_READERS = ("read", "notebookread", "glob", "grep", "ls")
_WRITERS = ("edit", "write", "multiedit", "notebookedit")
_KNOWN_TOOLS = {*map(str.lower, tools.EVERY_NAME), *tools.WITHOUT_COUNTERPART}
_PARAMETER = r"(run_in_background|dangerouslyDisableSandbox|timeout|isolation|model)\s*:\s*(.*)"


def folders_of(cwd: Path, project: Project, original: Project) -> tuple[Path, ...]:
    """An isolated subagent works in a copy of the `original` project, and the rules hold in both."""
    return (cwd, project.root, original.root)


class Rule:
    """A rule that `restricts` is read widely, and one that allows is read narrowly."""

    def __init__(self, text: str, origin: Path, base: Path, *, restricts: bool) -> None:
        """`base` is what `/path` starts from. Raises `OmpError` for a rule that could never apply."""
        parts = re.fullmatch(r"(?s)([\w*-]+)\s*(?:\((.*)\))?", text.strip())
        if parts is None:
            raise OmpError("it is neither `Tool` nor `Tool(specifier)`")
        self.text = text
        self.origin = origin
        self._base = base
        self._restricts = restricts
        self._prefixes: dict[tuple[Path, ...], list[str]] = {}
        self._tool = parts[1].lower()
        self._specifier = (parts[2] or "").strip()
        if self._specifier == "*" and self._tool not in (*_READERS, *_WRITERS):
            self._specifier = ""
        self._check(parts[1])
        if self.about_paths:
            self._glob = self._compiled_glob()

    @property
    def command_pattern(self) -> str | None:
        """For a rule about commands, the same as an entry of `bash.allow`."""
        return patterns.plain(self._specifier or "*") if self._tool == "bash" else None

    @property
    def about_paths(self) -> bool:
        return bool(self._specifier) and self._tool in (*_READERS, *_WRITERS)

    @property
    def about_reading(self) -> bool:
        return self._tool in _READERS

    def covers(self, call: Call, folders: tuple[Path, ...]) -> bool:
        """`folders` are those that a relative path may start from: see `folders_of`."""
        if not _covers_tool(self._tool, self.about_paths, call.names):
            return False
        if not self._specifier:
            return True
        if self.about_paths:
            path = call.input.get("file_path") or call.input.get("path")
            return path is not None and self.covers_path(Path(path), folders)
        if self._restricts and (parameter := re.fullmatch(_PARAMETER, self._specifier)):
            name, value = parameter.groups()
            if name in call.input and fnmatchcase(as_text(call.input[name]), value):
                return True
        return self._covers_subject(call)

    def covers_path(self, path: Path, folders: tuple[Path, ...]) -> bool:
        """As in an ignore file, a pattern that fits a folder covers all that is in it."""
        if folders not in self._prefixes:
            self._prefixes[folders] = [os.path.join(base, "") for base in self._bases(folders)]
        name = os.path.join(path, "")
        for prefix in self._prefixes[folders]:
            if name.startswith(prefix):
                parts = self._folded(name[len(prefix) : -1] or ".").split("/")
                if any(self._glob("/".join(parts[: end + 1])) for end in range(len(parts))):
                    return True
        return False

    def first_covered(self, names: Iterable[str], folders: tuple[Path, ...]) -> Path | None:
        """Of very many paths. Most are ruled out quickly, by lacking the pattern's longest plain piece."""
        pieces = re.split(r"\[.*\]|\{.*\}|[*?/\\~]", self._specifier.lower())
        piece = max((each for each in pieces if each.strip(".")), key=len, default="")
        likely = (Path(name) for name in names if piece in name.lower())
        return next((path for path in likely if self.covers_path(path, folders)), None)

    def _covers_subject(self, call: Call) -> bool:
        wanted = self._specifier
        match call.names[0]:
            case "Bash":
                return patterns.names([wanted], call.input["command"])
            case "WebFetch":
                return _is_in_domain(call.input["url"], wanted.removeprefix("domain:"))
            case "Agent":
                return fnmatchcase(call.input.get("subagent_type", "").lower(), wanted.lower())
            case "Skill":
                return patterns.matches(wanted, call.input["skill"].strip())
        name, _, value = wanted.partition(":")
        given = call.input.get(name.strip())
        return self._restricts and given is not None and fnmatchcase(as_text(given), value.strip())

    def _bases(self, folders: tuple[Path, ...]) -> set[Path]:
        if self._specifier.startswith("//"):
            bases = [Path("/")]
        elif self._specifier.startswith("~/"):
            bases = [Path.home()]
        elif not self._specifier.startswith("/"):
            climb = "../" * self._specifier.removeprefix("./").count("../")
            bases = [Path(os.path.normpath(folder / climb)) for folder in folders]
        else:
            bases = list(folders[-2:]) if self._base == folders[-1] else [self._base]
            if self._restricts:  # `/etc/passwd` is often meant as it looks
                bases.append(Path("/"))
        return {spelling for base in bases for spelling in (base, Path(os.path.realpath(base)))}

    def _compiled_glob(self) -> Callable[[str], object]:
        pattern = re.sub(r"^(?:~?/+|(?:\.\.?/)+)", "", self._specifier)
        pattern = re.sub(r"(?:/\*\*)?/?$", "", pattern, count=1) or "**"
        anchored = self._specifier.startswith(("/", "~/", "../")) or "/" in pattern
        if not self._restricts:
            anchored = anchored or "/" in self._specifier
        return globs.matcher(self._folded(f"/{pattern}" if anchored else pattern))

    def _folded(self, text: str) -> str:
        """On macOS `.ENV` is `.env`."""
        return text.lower() if self._restricts else text

    def _check(self, tool: str) -> None:
        specifier = self._specifier
        if "*" in tool:
            if not self._restricts and not re.match(r"mcp__[\w-]+__", tool):
                raise OmpError("a glob may allow only the tools of one MCP server")
        elif "_" not in tool and self._tool not in _KNOWN_TOOLS:
            raise OmpError(f"omp has no such tool.{did_you_mean(tool, tools.EVERY_NAME)}".rstrip("."))
        if self._tool == "webfetch" and specifier and not specifier.startswith("domain:"):
            raise OmpError("write `WebFetch(domain:HOST)`")
        if self.about_paths and specifier.startswith("!"):
            raise OmpError("a path cannot be negated")


@lru_cache(maxsize=1024)
def _covers_tool(tool: str, about_paths: bool, names: tuple[str, ...]) -> bool:
    if tools.is_named(tool, names):
        return True
    # `Edit` stands for every tool that changes files, and `Read` for every one that looks at them.
    for family in (_READERS, _WRITERS):
        if tool == family[0] or (about_paths and tool in family):
            return names[0].lower() in family
    return False


def _is_in_domain(url: str, domain: str) -> bool:
    """A leading `*.` stands for any subdomains, and another `*` stays within one label."""
    url = url.strip()
    host = (urlsplit(url if "://" in url else f"//{url}").hostname or "").rstrip(".")
    domain = domain.strip().lower().rstrip(".")
    labels = host.split(".")
    wanted = domain.removeprefix("*.").split(".")
    if domain.startswith("*."):
        labels = labels[1:][-len(wanted) :]
    return domain == "*" or (len(labels) == len(wanted) and all(map(fnmatchcase, labels, wanted)))
