"""Settings of compaction."""

from omp.base.settings.setting import Count, Setting

COMPACTION = Setting[bool]("compaction.enabled", True, "Summarise old messages when the window fills up.")
THRESHOLD_TOKENS = Setting[Count](
    "compaction.thresholdTokens", 0, "Compact at this size; 0 is 75 to 85% of the model's window."
)
KEEP_RECENT_TOKENS = Setting[Count](
    "compaction.keepRecentTokens",
    20_000,
    "The most that compaction keeps of the latest messages; less in a small window.",
    shareable=True,
)
