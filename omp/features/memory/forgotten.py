"""What the user had forgotten, so that no session, model or server brings it back.

Session files are append-only and keep what was said. So each forgotten statement leaves a trace, made of
hashes, by which it is known again wherever memory takes text in.
"""

from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from omp.base import jsonio, paths
from omp.base.ids import now_iso
from omp.base.project import Project
from omp.features.memory.item import Scope
from omp.features.memory.traces import Trace, Traces, seconds
from omp.features.memory.wording import sentences


class _Stored(Struct):
    traces: list[Trace] = []
    cleared: str = ""


class Forgotten:
    """The traces of a project and of the user's global memory, whichever backend is on."""

    def __init__(self, project: Project) -> None:
        self._files: dict[Scope, Path] = {
            "project": project.state("memories") / "forgotten.json",
            "global": paths.home() / "memories" / "global" / "forgotten.json",
        }
        self._loaded: object = None
        self._stored: list[_Stored] = []
        self._traces = Traces(())

    def version(self) -> object:
        """It changes whenever something is forgotten, by any process."""
        found = (path.stat() for path in self._files.values() if path.exists())
        return [(status.st_ino, status.st_mtime_ns, status.st_size) for status in found]

    def traces(self) -> Traces:
        self._load()
        return self._traces

    def cleared(self) -> str:
        """When a memory was last cleared."""
        self._load()
        return max(each.cleared for each in self._stored)

    def changed(self) -> str:
        """When something was last forgotten or cleared."""
        return max([self.cleared(), *(trace.time for trace in self.traces().every)])

    def add(self, traces: list[Trace], scope: Scope) -> None:
        with jsonio.changing_state(self._files[scope], _Stored) as stored:
            digests = {trace.digest for trace in traces}
            stored.traces = [*(trace for trace in stored.traces if trace.digest not in digests), *traces]

    def adopt(self, traces: list[Trace]) -> None:
        """Take in those that were made on another machine."""
        known = {trace.digest: trace.time for trace in self.traces().every}
        if new := [trace for trace in traces if trace.time > known.get(trace.digest, "")]:
            self.add(new, "project")

    def note_clearing(self, scope: Scope) -> None:
        with jsonio.changing_state(self._files[scope], _Stored) as stored:
            stored.cleared = now_iso()

    def renew(self, text: str, said: str) -> None:
        """The user says this. If they had it forgotten earlier, it may be learned again."""
        traces = self.traces()
        if not traces:
            return
        found = {trace for sentence in sentences(text) for trace in traces.found_in(sentence)}
        again = {trace for trace in found if not trace.renewed and seconds(said) >= seconds(trace.time)}
        for path in self._files.values():
            if again and path.exists():
                with jsonio.changing_state(path, _Stored) as stored:
                    stored.traces = [replace(t, renewed=True) if t in again else t for t in stored.traces]

    def _load(self) -> None:
        if (version := self.version()) != self._loaded:
            self._stored = [jsonio.read_state(path, _Stored) for path in self._files.values()]
            self._traces = Traces(trace for each in self._stored for trace in each.traces)
            self._loaded = version
