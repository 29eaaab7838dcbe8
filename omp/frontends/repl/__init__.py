"""The interactive front end: a live prompt below ordinary scrollback."""

from omp.frontends.launch import Launch
from omp.frontends.repl.repl import Repl
from omp.frontends.signals import run_until_signal


def run(launch: Launch, prompt: str, *, pick: bool) -> int:
    async def main() -> int:
        await Repl(launch).run(prompt, pick=pick)
        return 0

    return run_until_signal(main())
