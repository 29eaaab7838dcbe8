"""`/tree`: the prompts of every branch."""

from collections.abc import Iterator, Sequence

from msgspec import Struct

from omp.agent.events import Rewound
from omp.agent.frontend import Option, Question
from omp.agent.host import Host
from omp.agent.log import reader
from omp.agent.log.entries import Entry, LeafMove, message_in
from omp.base.errors import OmpError
from omp.base.text import one_line
from omp.llm.messages import UserMessage, View

MAX_INDENT = 36


class Exchange(Struct, eq=False):
    """A prompt and all that came of it."""

    prompt: str
    last_id: str
    children: "list[Exchange]" = []


async def navigate(host: Host, number: str) -> None:
    roots, here = _exchanges(host.log.tree())
    rows = list(_rows(roots))
    if not rows:
        raise OmpError("There is no prompt yet.")
    labels = [f"{lines}{'●' if each is here else '○'} {each.prompt}" for lines, each in rows]
    if not number and not host.frontend.interactive:
        host.show(View(body="\n".join(f"{n:>3}  {label}" for n, label in enumerate(labels, 1))))
        return
    if not number:
        options = tuple(Option(str(n), label) for n, label in enumerate(labels, 1))
        answer = await host.ask(Question("Go on after which prompt? ● is where you are.", options))
        if answer is None:
            return
        number = answer.key
    if number not in map(str, range(1, len(rows) + 1)):
        raise OmpError(f"Give a number from 1 to {len(rows)}, as /tree lists them.")
    _, chosen = rows[int(number) - 1]
    if chosen is not here:
        host.log.move_to(chosen.last_id)
        host.emit(Rewound())
    host.inform(f"The conversation goes on after “{chosen.prompt}”. Files stay as they are.")


def _exchanges(entries: Sequence[Entry]) -> tuple[list[Exchange], Exchange | None]:
    """The first exchanges, and the one that holds the leaf."""
    top = Exchange("", "")
    owners: list[Exchange] = []
    for entry, parent in zip(entries, reader.parent_positions(entries), strict=True):
        owner = owners[parent] if parent >= 0 else top
        if isinstance(message := message_in(entry), UserMessage):
            owner.children.append(Exchange(one_line(message.typed, 80), entry.id))
            owner = owner.children[-1]
        elif entry.parent_id == owner.last_id and not isinstance(entry, LeafMove):
            owner.last_id = entry.id
        owners.append(owner)
    return top.children, owners[-1] if owners else None


def _rows(roots: list[Exchange]) -> Iterator[tuple[str, Exchange]]:
    """Depth first. Only a fork indents, so that a long conversation stays flat."""
    pending = _placed(roots, "")
    while pending:
        lines, below, exchange = pending.pop()
        yield lines[-MAX_INDENT:], exchange
        pending += _placed(exchange.children, below)


def _placed(siblings: list[Exchange], indent: str) -> list[tuple[str, str, Exchange]]:
    """The last one first, each with the lines before it and those before its children."""
    if len(siblings) == 1:
        return [(indent, indent, siblings[0])]
    return [
        (f"{indent}└─", f"{indent}  ", each) if each is siblings[-1] else (f"{indent}├─", f"{indent}│ ", each)
        for each in reversed(siblings)
    ]
