"""Settings of commands."""

from omp.base.settings.setting import Seconds, Setting

BASH_TIMEOUT = Setting[Seconds](
    "bash.timeoutSeconds",
    120,
    "How long a command that names no time limit runs before it becomes a job.",
    shareable=True,
)
