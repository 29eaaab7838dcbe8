"""Settings of the advisor."""

from omp.base.settings.setting import Count, Setting

ADVISOR_ENABLED = Setting[bool]("advisor.enabled", False, "Have a second model review the work.")
IMMUNE_TURNS = Setting[Count](
    "advisor.immuneTurns", 3, "For this many turns after the advisor steers, only a blocker steers again."
)
MAX_NOTES = Setting[Count](
    "advisor.maxNotesPerUpdate", 4, "How many nits and concerns one review may raise. Blockers have no limit."
)
SYNC_BACKLOG = Setting[Count](
    "advisor.syncBacklog",
    0,
    "With this many turns unreviewed, the agent waits up to 30 s for the advisor; 0 never waits.",
)
