"""`/memory`"""

import re
from typing import Protocol

from omp.agent.events import Progress
from omp.agent.frontend import Option, Question
from omp.agent.host import Host
from omp.base import paths
from omp.base.errors import OmpError, did_you_mean
from omp.features.memory.attachment import Attachment
from omp.features.memory.console import LISTED_ITEMS, RECALLED_ITEMS, Console
from omp.features.memory.marks import NEWS_NOTE, RECALL_NOTE
from omp.features.memory.operations import Operations
from omp.features.memory.settings import BACKEND, VERBS
from omp.llm.messages import View, is_note, text_of

OPERANDS = {
    "recall": "QUERY",
    "retain": "[--rule] TEXT",
    "reflect": "QUESTION",
    "edit": "ID [TEXT]",
    "forget": "ID, or --match TEXT",
    "import": "FILE, or --from claude|codex",
}
OPTIONAL_OPERAND = ("export", "share")
_OPTION = r"--global|--json|--yes|-y|--rules?|--match|--from|--limit[ =][1-9]\d{0,8}"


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

    async def agrees(self, question: str) -> bool:
        if self._yes:
            return True
        if not self._host.frontend.interactive:
            raise OmpError(f"{question} Add --yes to confirm.")
        options = (Option("no", "No", "n"), Option("yes", "Yes", "y"))
        answer = await self._host.ask(Question(question, options))
        if answer is None:
            raise OmpError("Nothing was changed.")
        return answer.key == "yes"

    async def edit(self, text: str) -> str:
        edited = await self._host.frontend.edit(text)
        if edited is None:
            raise OmpError("Nothing was changed. Give the new text after the id.")
        return edited


async def run(memory: Memory, line: str) -> None:
    host = memory.host
    verb, *rest = line.split(None, 1) or ["status"]
    options, operand = _split_options("".join(rest))
    if verb not in VERBS:
        hint = did_you_mean(verb, VERBS) or f" It takes {', '.join(VERBS)}."
        raise OmpError(f"There is no /memory {verb}.{hint}")
    host.settings.refresh()
    if verb == "backend" and operand:
        host.settings.choose(BACKEND, BACKEND.convert(operand))
    await memory.follow_settings()
    if verb == "backend":
        host.inform(f"Memory is {'now ' if operand else ''}{host.settings[BACKEND]}.")
        return
    attachment = memory.attachment
    if attachment is None and host.settings[BACKEND] != "off":
        raise OmpError("Memory could not start with its settings. `omp memory status` names the fault.")
    if attachment is None:
        raise OmpError("Memory is off. Turn it on with `/memory backend local` (or `hindsight`).")
    if bool(operand) != (verb in OPERANDS) and verb not in OPTIONAL_OPERAND:
        raise OmpError(f"Usage: /memory {verb} {OPERANDS.get(verb, '')}".strip())
    console = _SessionConsole(host, options)
    operations = Operations(attachment.keeper, console, "global" if "--global" in options else "project")
    if verb in ("sync", "clear"):
        attachment.save_conversation(flush=True)
    try:
        await _dispatch(operations, host, verb, operand, options)
    finally:
        console.progress("")
    if verb == "sync":
        attachment.renew_briefing()


async def _dispatch(
    operations: Operations, host: Host, verb: str, operand: str, options: dict[str, str]
) -> None:
    limit = int(options.get("--limit", 0))
    is_about_rules = "--rule" in options or "--rules" in options
    match verb:
        case "recall":
            await operations.recall(operand, limit or RECALLED_ITEMS)
        case "recalled":
            _show_recalled(host)
        case "list":
            await operations.list_items(limit or LISTED_ITEMS, only_rules=is_about_rules)
        case "retain":
            await operations.retain(operand, is_rule=is_about_rules)
        case "edit":
            name, *text = operand.split(None, 1)
            await operations.edit(name, _unquoted("".join(text)))
        case "forget" if "--match" in options:
            await operations.forget_matching(operand)
        case "share":
            await operations.share(tuple(operand.split()))
        case "import" if "--from" in options:
            await operations.import_from(operand.lower())
        case "import":
            await operations.import_file(paths.resolve(operand, host.cwd))
        case "export":
            await operations.export(paths.resolve(operand, host.cwd) if operand else None)
        case "reflect" | "forget":
            await getattr(operations, verb)(operand)
        case _:
            await getattr(operations, verb)()


def _show_recalled(host: Host) -> None:
    notes = [each for each in host.log.messages if is_note(each, RECALL_NOTE) or is_note(each, NEWS_NOTE)]
    lines = [line for each in notes for line in text_of(each.content).split("\n")[2:-1]]  # without the frame
    host.show(View(body="\n".join(lines) or "Nothing has been recalled unasked in this conversation."))


def _split_options(text: str) -> tuple[dict[str, str], str]:
    """Options stand before or after the operand, which is free text and needs no quotes."""
    found = []
    text = text.strip()
    while match := re.match(rf"({_OPTION})(\s+|$)", text) or re.search(rf"\s({_OPTION})$", text):
        found.append(match[1].replace("=", " ").partition(" "))
        text = (text[: match.start()] + text[match.end() :]).strip()
    return {name: value for name, _, value in found}, _unquoted(text)


def _unquoted(text: str) -> str:
    is_quoted = len(text) > 1 and text[0] == text[-1] and text[0] in "\"'" and text.count(text[0]) == 2
    return text[1:-1] if is_quoted else text
