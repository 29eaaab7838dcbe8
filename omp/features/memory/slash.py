"""`/memory`"""

import re
from typing import Protocol

from omp.agent.events import Progress
from omp.agent.frontend import Option, Question
from omp.agent.host import Host
from omp.base import paths
from omp.base.errors import OmpError, did_you_mean
from omp.features.memory.attachment import Attachment
from omp.features.memory.operations import LISTED_ITEMS, RECALLED_ITEMS, Console, Operations
from omp.features.memory.settings import BACKEND, VERBS
from omp.llm.messages import View

OPERANDS = {"recall": "QUERY", "retain": "TEXT", "reflect": "QUESTION", "forget": "ID", "import": "FILE"}
_OPTION = r"--global|--json|--yes|-y|--limit[ =][1-9]\d{0,8}"


class Memory(Protocol):
    """The extension, as this command needs it."""

    host: Host
    attachment: Attachment | None

    async def follow_settings(self) -> None: ...


class _SessionConsole(Console):
    def __init__(self, host: Host, options: dict[str, str]) -> None:
        self._host = host
        self._yes = "--yes" in options or "-y" in options
        self.as_json = "--json" in options

    def result(self, text: str) -> None:
        self._host.show(View(body=text))

    def remark(self, text: str) -> None:
        self._host.inform(text)

    def progress(self, text: str) -> None:
        self._host.emit(Progress("memory", text))

    async def confirm(self, question: str) -> None:
        if self._yes:
            return
        if not self._host.frontend.interactive:
            raise OmpError(f"{question} Add --yes to confirm.")
        answer = await self._host.ask(
            Question(question, (Option("no", "No", "n"), Option("yes", "Yes", "y")))
        )
        if not answer or answer.key != "yes":
            raise OmpError("Nothing was changed.")


async def run(memory: Memory, line: str) -> None:
    host = memory.host
    verb, *rest = line.split(None, 1) or ["status"]
    options, operand = _split_options("".join(rest))
    if verb not in VERBS.split():
        hint = did_you_mean(verb, VERBS.split()) or f" It takes {VERBS.replace(' ', ', ')}."
        raise OmpError(f"There is no /memory {verb}.{hint}")
    host.settings.refresh()
    if verb == "backend" and operand:
        host.settings.choose(BACKEND, BACKEND.convert(operand))
    await memory.follow_settings()
    if verb == "backend":
        host.inform(f"Memory is {'now ' * bool(operand)}{host.settings[BACKEND]}.")
        return
    attachment = memory.attachment
    if attachment is None and host.settings[BACKEND] != "off":
        raise OmpError("Memory could not start with its settings. `omp memory status` names the fault.")
    if attachment is None:
        raise OmpError("Memory is off. Turn it on with `/memory backend local` (or `hindsight`).")
    if bool(operand) != (verb in OPERANDS) and verb != "export":
        raise OmpError(f"Usage: /memory {verb} {OPERANDS.get(verb, '')}".strip())
    console = _SessionConsole(host, options)
    operations = Operations(attachment.backend, console, "global" if "--global" in options else "project")
    if verb in ("sync", "clear"):
        attachment.save_conversation(flush=True)
    try:
        await _dispatch(operations, host, verb, operand, int(options.get("--limit", 0)))
    finally:
        console.progress("")
    if verb in ("sync", "clear", "forget"):
        attachment.renew_briefing()


async def _dispatch(operations: Operations, host: Host, verb: str, operand: str, limit: int) -> None:
    match verb:
        case "recall":
            await operations.recall(operand, limit or RECALLED_ITEMS)
        case "list":
            await operations.list(limit or LISTED_ITEMS)
        case "import":
            await operations.import_file(paths.resolve(operand, host.cwd))
        case "export":
            await operations.export(paths.resolve(operand, host.cwd) if operand else None)
        case "retain" | "reflect" | "forget":
            await getattr(operations, verb)(operand)
        case _:
            await getattr(operations, verb)()


def _split_options(text: str) -> tuple[dict[str, str], str]:
    """Options stand before or after the operand, which is free text and needs no quotes."""
    found = []
    text = text.strip()
    while match := re.match(rf"({_OPTION})(\s+|$)", text) or re.search(rf"\s({_OPTION})$", text):
        found.append(match[1].replace("=", " ").partition(" "))
        text = (text[: match.start()] + text[match.end() :]).strip()
    if len(text) > 1 and text[0] == text[-1] and text[0] in "\"'" and text.count(text[0]) == 2:
        text = text[1:-1]
    return {name: value for name, _, value in found}, text
