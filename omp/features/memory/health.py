"""What `omp doctor` says about memory."""

from omp.base.errors import OmpError
from omp.base.reporting import explain
from omp.base.settings.layers import Settings
from omp.features.memory.backend import Services, open_backend, silently
from omp.features.memory.settings import BACKEND
from omp.features.memory.sidemodel import CommandModel


async def findings(settings: Settings) -> list[tuple[bool, str, str]]:
    """Whether each check passed, what it found, and the fix."""
    if settings[BACKEND] == "off":
        return [(True, "Memory is off. `omp config set memory.backend local` turns it on.", "")]
    try:
        backend = open_backend(Services(settings, CommandModel(settings), silently))
        try:
            status = await backend.status()
        finally:
            await backend.close()
    except (OmpError, OSError) as error:
        status = {"problem": explain(error)}
    if "problem" in status:
        cause, _, fix = str(status["problem"]).partition(". ")
        return [(False, f"Memory ({settings[BACKEND]}): {cause.rstrip('.')}.", fix)]
    return [(True, f"Memory is {settings[BACKEND]}, at {status['location']}.", "")]
