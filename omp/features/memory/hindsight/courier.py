"""Getting the outbox to the server: in the background, on demand, and at exit."""

import asyncio
import time
from contextlib import suppress

from omp.base.errors import OmpError
from omp.base.text import one_line
from omp.features.memory.backend import Report, silently
from omp.features.memory.hindsight.api import Api, Refused, Unavailable
from omp.features.memory.hindsight.outbox import Outbox
from omp.features.memory.hindsight.upkeep import Upkeep

EXIT_SECONDS = 1.5
FIRST_POLL_SECONDS = 0.1
LONGEST_POLL_SECONDS = 3
FIRST_RETRY_SECONDS = 5
LONGEST_RETRY_SECONDS = 300
KEPT = "Nothing is lost: `omp memory sync` or the next launch delivers what is waiting."


class Courier:
    def __init__(self, api: Api, outbox: Outbox, upkeep: Upkeep, warn: Report) -> None:
        self._api = api
        self._outbox = outbox
        self._upkeep = upkeep
        self._warn = warn
        self._has_mail = asyncio.Event()
        self._unsent = False
        self.outage = ""

    async def work(self) -> None:
        """Deliver what earlier launches left, and then each retain as it comes."""
        delay: float = FIRST_RETRY_SECONDS
        while True:
            self._has_mail.clear()
            try:
                await self.drain(silently, patient=True)
                self.report_fruitless()
                with suppress(Refused):
                    await self._upkeep.retag()
                delay = FIRST_RETRY_SECONDS
            except Unavailable as error:
                self._report_outage(str(error))
                await asyncio.sleep(min(error.retry_after, LONGEST_RETRY_SECONDS))
                with suppress(TimeoutError):
                    async with asyncio.timeout(delay):  # `wait_for` can swallow a cancellation
                        await self._has_mail.wait()
                delay = min(delay * 2, LONGEST_RETRY_SECONDS)
                continue
            except OmpError as error:
                self._warn(f"{error}\n{KEPT}")
            await self._has_mail.wait()

    async def close(self) -> None:
        """One short try to send. The next launch sees to the confirmation."""
        try:
            if self._unsent:
                async with asyncio.timeout(EXIT_SECONDS):
                    await self._deliver(silently, confirm=False)
                for failure in self._outbox.failures.values():
                    self._warn(f"{failure}\n{KEPT}")
        except TimeoutError:
            self._report_outage(f"Hindsight at {self._api.url} is slow to answer.")
        except OmpError as error:
            self._report_outage(str(error))

    def post(self) -> None:
        self._unsent = True
        self._has_mail.set()

    async def drain(self, progress: Report, *, patient: bool = False) -> None:
        """Deliver until all is confirmed. Unless patient, give up once the server makes no headway."""
        if not await self._wait(progress, patient=patient):
            raise OmpError("Hindsight has received everything, but has not yet confirmed that it is stored.")
        if self._outbox.failures:
            raise OmpError(next(iter(self._outbox.failures.values())))

    async def drain_before_deleting(self, progress: Report) -> None:
        """Or the server would store a retain after the deletion. One that it turned down does not matter."""
        if not await self._wait(progress, patient=False):
            raise OmpError("Hindsight is still storing what is to be deleted. Try again in a moment.")

    async def _wait(self, progress: Report, *, patient: bool) -> bool:
        """Return whether nothing is under way any more."""
        delay = FIRST_POLL_SECONDS
        fewest = 0
        deadline = 0.0
        while under_way := await self._deliver(progress):
            if under_way < fewest or not fewest:
                fewest = under_way
                deadline = time.monotonic() + self._api.timeout
            if time.monotonic() > deadline and not patient:
                return False
            await asyncio.sleep(delay)
            delay = min(delay * 1.5, LONGEST_POLL_SECONDS)
        return True

    async def _deliver(self, progress: Report, *, confirm: bool = True) -> int:
        had_unsent = self._unsent
        self._unsent = False
        try:
            if had_unsent or any(self._outbox.parcels()):
                with suppress(Refused):  # a user may be allowed to retain, and not to configure the bank
                    await self._upkeep.send_missions()
            return await self._outbox.deliver(progress, confirm=confirm)
        except asyncio.CancelledError:
            self._unsent = True
            raise

    def _report_outage(self, cause: str) -> None:
        """An outage has many symptoms; the first one stands for all."""
        self.outage = self.outage or cause
        self._warn(f"{self.outage}\n{KEPT}")

    def report_fruitless(self) -> None:
        while self._outbox.fruitless:
            text = one_line(self._outbox.fruitless.pop().content, 200)
            self._warn(f"Hindsight found no fact in this, and stored nothing: {text}")
