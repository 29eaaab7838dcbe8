"""Settings of rules."""

from typing import Literal

from omp.base.settings.setting import Positive, Setting

DISABLED_RULES = Setting[list[str]]("ttsr.disabledRules", [], "Rules to leave out, by name or glob.")
REPEAT_MODE = Setting[Literal["once", "after-gap"]](
    "ttsr.repeatMode", "once", "Whether a stream rule may fire again in a session.", shareable=True
)
REPEAT_GAP = Setting[Positive](
    "ttsr.repeatGap", 10, "With `after-gap`, the replies that must pass first.", shareable=True
)
