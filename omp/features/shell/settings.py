"""Settings of commands."""

from omp.base.settings.setting import Seconds, Setting

BASH_TIMEOUT = Setting[Seconds](
    "bash.timeoutSeconds", 120, "The time limit of a command that names none.", shareable=True
)
