"""One private loopback network for a session's commands, so that they can reach a server run as a job."""

import asyncio
from pathlib import Path

from omp.base import process
from omp.base.errors import OmpError
from omp.base.text import one_line

# It keeps the namespaces alive, and runs nothing of the model's.
KEEPER = ("--unshare-user", "--unshare-net", "--dev-bind", "/", "/", "/bin/sh", "-c")
ANNOUNCE_AND_WAIT = "echo $$; exec sleep 2147483647"


class SharedNetwork:
    def __init__(self) -> None:
        self.entrance: list[str] = []
        """Once it is open: the words that run a command line in it."""
        self._keeper: asyncio.Task[int] | None = None

    async def open(self, bwrap: str, nsenter: str) -> None:
        if self.entrance:
            return
        said: asyncio.Queue[bytes] = asyncio.Queue()
        argv = [bwrap, *KEEPER, ANNOUNCE_AND_WAIT]
        await self.close()
        self._keeper = asyncio.create_task(process.stream(argv, Path("/"), said.put_nowait, env={}))
        self._keeper.add_done_callback(lambda _: said.put_nowait(b""))
        self._keeper.add_done_callback(lambda _: self.entrance.clear())
        answer = (await said.get()).decode(errors="replace").strip()
        if not answer.isdigit():
            raise OmpError(f"Not run: the sandbox's network did not start ({one_line(answer)}).")
        self.entrance = [nsenter, "--target", answer, "--user", "--net", "--preserve-credentials", "--"]

    async def close(self) -> None:
        if self._keeper:
            self._keeper.cancel()
            await asyncio.wait([self._keeper])
