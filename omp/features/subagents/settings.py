"""Settings of subagents."""

from omp.base.settings.setting import Count, Positive, Setting

MAX_CONCURRENCY = Setting[Positive](
    "task.maxConcurrency", 16, "How many subagents work at once, at each depth. The others wait."
)
MAX_TOTAL = Setting[Positive](
    "task.maxPerPrompt", 100, "How many subagents one prompt may start, at all depths together."
)
MAX_DEPTH = Setting[Count](
    "task.maxRecursionDepth", 2, "How deeply subagents may nest; 0 removes the `task` tool."
)
REQUEST_BUDGET = Setting[Positive](
    "task.softRequestBudget",
    200,
    "After this many replies a subagent is told to finish; at 1.5 times as many it is stopped.",
)
