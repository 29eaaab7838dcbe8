"""The front end for editors: the Agent Client Protocol on standard input and output."""

from typing import Any

from omp.frontends.acp.server import Server
from omp.frontends.signals import run_until_signal


def run(model: str, flags: dict[str, Any]) -> int:
    async def main() -> int:
        await Server(model, flags).serve()
        return 0

    return run_until_signal(main())
