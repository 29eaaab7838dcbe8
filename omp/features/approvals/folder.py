"""Notices that the working folder has been deleted."""

from omp.agent.extension import Extension
from omp.agent.host import Host
from omp.agent.tool import ToolUse
from omp.base.errors import OmpError


class WorkingFolder(Extension):
    def __init__(self, host: Host) -> None:
        super().__init__(host)
        self._known = host.cwd
        """Where the model believes itself to be."""

    async def before_tool(self, use: ToolUse) -> ToolUse:
        """A call that was written for one folder, such as `rm *`, must not run in another."""
        cwd = self.host.cwd
        if not cwd.is_dir() and (use.access.command is not None or use.access.reads):
            raise OmpError(f"Not run: the working folder {cwd} has been deleted.")
        if cwd == self._known:
            return use
        started_in = self.host.options.cwd
        fate = "is back" if cwd == started_in else "has been deleted"
        news = f"The working folder {started_in} {fate}, so calls now start in {cwd}."
        self._known = cwd
        self.host.warn(news)
        raise OmpError(f"Not run. {news} Check the call's paths, and send it again.")
