"""Making a command's output fit for the model. Whatever is left out is saved, and its place is named."""

import asyncio

from msgspec import Struct

from omp.agent import overflow
from omp.agent.host import Host
from omp.base import secrets
from omp.base.text import count
from omp.features.shell.launch import Launch
from omp.features.shell.output.redraws import final_text

SHORT_CHARS = 6000
TABLE_CHARS = 12_000  # like lines up to this size may well be the results that a script was run for
THREAD_CHARS = 200_000
RESERVED_CHARS = 1500  # for the path, the exit code and the sandbox's remarks
WORTHWHILE = 0.8  # folding that saves less than a fifth only costs the model a second look
CONTENT_ALARM_SHARE = 0.1  # enough for the failures in a log file, without tearing source code to pieces


class _Digest(Struct, frozen=True):
    whole: str
    shown: str
    missing_alarms: int = 0


async def digest(output: str, launch: Launch, host: Host) -> str:
    budget = overflow.result_budget(host) - RESERVED_CHARS
    if len(output) <= min(SHORT_CHARS, budget) and not any(control in output for control in "\x1b\r\b"):
        return output
    output = secrets.mask(output)  # before cutting, which could split a key
    if len(output) < THREAD_CHARS:
        made = _digested(output, launch, budget)
    else:
        made = await asyncio.to_thread(_digested, output, launch, budget)
    if made.shown == made.whole:
        return made.whole
    note = overflow.save(made.whole, host)
    if made.missing_alarms:
        note += f" and has {count(made.missing_alarms, 'more line')} about problems"
    return f"[{note}]\n{made.shown}"


def _digested(output: str, launch: Launch, budget: int) -> _Digest:
    from omp.features.shell.output.folding import Excerpt
    from omp.features.shell.output.purpose import Purpose, purpose_of

    purpose = Purpose.BOTH if launch.terminal else purpose_of(launch.command)
    if purpose is not Purpose.CONTENT:  # in a file, a carriage return hides nothing
        output = final_text(output).rstrip("\n")
    fits = len(output) <= budget
    if fits and (len(output) <= SHORT_CHARS or purpose is Purpose.CONTENT):
        return _Digest(output, output)
    excerpt = Excerpt(output)
    if purpose is Purpose.CONTENT:
        excerpt.cut(budget, CONTENT_ALARM_SHARE)
        return _Digest(output, excerpt.text())
    may_be_wanted = purpose is Purpose.BOTH or len(output) <= TABLE_CHARS
    excerpt.fold(only_successes=fits and may_be_wanted)
    missing_alarms = excerpt.cut(budget)
    shown = excerpt.text()
    if fits and len(shown) > len(output) * WORTHWHILE:
        return _Digest(output, output)
    return _Digest(output, shown, missing_alarms)
