"""Putting the concerns about a call into words."""

from pathlib import Path

from omp.agent import grants
from omp.agent.frontend import Question
from omp.agent.permissions import Concern, Grant
from omp.agent.tool import ToolUse
from omp.base import paths, secrets
from omp.base.text import one_line
from omp.base.wording import listed
from omp.llm.messages import View

MAX_SHOWN = 12
_GRANT_WORDS = {
    "exact command": "this exact command",
    "read": "reading `{}`",
    "write": "writing `{}`",
    "sandbox read": "commands to read `{}`",
    "sandbox write": "commands to write `{}`",
    "sandbox variable": "commands to see `${}`",
    "sandboxed git": "`{}` in the sandbox",
    "without undo": "changes to `{}` that /undo cannot take back",
    grants.ANY_CODE: "`{}` to run whatever the agent writes",
    grants.CODE: "that code as it is now",
}


def question_about(use: ToolUse, concerns: list[Concern]) -> Question:
    first, *others = (f"{reason[0].upper()}{reason[1:]}." for reason in reasons(concerns))
    lines = [f"Allow this? {first}", *others]
    if purpose := one_line(secrets.mask(use.access.purpose), 300):
        lines.append(f"The model's reason: {purpose}")
    detail = use.tool.preview(use.arguments) or View()
    return Question(
        "\n".join(lines),
        grants.options(_described(grants_for(concerns))),
        View(use.title, detail.body, detail.style),
        free_text="a reason to refuse",
        tool_call_id=use.call.id,
        call=use.call,
    )


def reasons(concerns: list[Concern]) -> list[str]:
    """A pattern such as `~/*` makes a concern of each file, and those come last."""
    found = list(dict.fromkeys(concern.reason for concern in concerns))
    if len(found) <= MAX_SHOWN:
        return found
    about_files = [reason for reason in found if reason.startswith(("it would read ", "it would write "))]
    left_out = set(about_files[MAX_SHOWN:])
    shown = [reason for reason in found if reason not in left_out]
    return [*shown, f"it would use {len(left_out):,} more such files"] if left_out else shown


def remedy(concerns: list[Concern]) -> str:
    return "; and ".join(dict.fromkeys(concern.remedy for concern in concerns))


def grants_for(concerns: list[Concern]) -> tuple[Grant, ...]:
    """What "always" would allow; nothing, unless that settles each concern."""
    if not all(concern.grants for concern in concerns):
        return ()
    return tuple(dict.fromkeys(grant for concern in concerns for grant in concern.grants))


def _described(wanted: tuple[Grant, ...]) -> str:
    names = []
    for kind, value in wanted:
        if kind in ("command", "exact command") and (grants.ANY_CODE, value) in wanted:
            continue  # that one says it all
        shown = paths.display(Path(value)) if value.startswith("/") else value
        if kind == grants.ANY_CODE:
            shown = one_line(shown, 30)  # what follows it matters more
        names.append(_GRANT_WORDS.get(kind, "`{}`").format(shown))
    return listed(list(dict.fromkeys(names)))
