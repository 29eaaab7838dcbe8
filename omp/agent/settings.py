"""Settings of the conversation, its display and its permissions."""

from typing import Literal

from omp.base.settings.setting import Setting

QueueMode = Literal["one-at-a-time", "all"]
STEERING_MODE = Setting[QueueMode](
    "steeringMode", "one-at-a-time", "How many queued steers join each request.", shareable=True
)
FOLLOW_UP_MODE = Setting[QueueMode](
    "followUpMode",
    "one-at-a-time",
    "How many queued follow-ups are sent when a run would end.",
    shareable=True,
)
HIDE_THINKING = Setting[bool](
    "hideThinkingBlock", False, "Do not show the model's reasoning.", shareable=True
)
ACP_AGENT_TURNS = Setting[bool](
    "acp.allowAgentTurns", False, "Let a finished job or the advisor start a turn in an idle editor session."
)
ApprovalMode = Literal["always-ask", "write", "yolo"]
APPROVAL_MODE = Setting[ApprovalMode](
    "tools.approvalMode", "write", "`write` lets edits in the project pass; `yolo` asks nothing."
)
NOTIFY = Setting[bool](
    "terminal.notify", True, "Ring the bell, or notify, when a question waits or long work ends."
)
TERMINAL_TITLE = Setting[bool]("terminal.title", True, "Show in the terminal's title what omp is doing.")
