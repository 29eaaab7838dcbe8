"""Settings of approvals."""

from typing import Literal

from omp.base.settings.setting import Setting

APPROVAL = Setting[dict[str, Literal["allow", "prompt", "deny"]]](
    "tools.approval", {}, "A rule for a tool by name, which overrides the mode: `{write: prompt}`."
)
BASH_ALLOW = Setting[list[str]]("bash.allow", [], "Commands that run without asking, such as `npm test *`.")
BASH_ALLOW_AGENT_CODE = Setting[list[str]](
    "bash.allowAgentCode",
    [],
    "As `bash.allow`, and these may also run code that the agent wrote where no sandbox confines it.",
)
BASH_ASK = Setting[list[str]]("bash.ask", [], "Commands that always ask.")
BASH_DENY = Setting[list[str]]("bash.deny", [], "Commands that never run, in any mode.")
