"""Settings of undo."""

from omp.base.settings.setting import Positive, Setting

UNDO = Setting[bool]("undo.enabled", True, "Record what the agent changes, for /undo, /rewind and /diff.")
UNDO_STORE_MB = Setting[Positive](
    "undo.maxStoreMb",
    5000,
    "The room for a work tree's undo store. Three quarters are for its present files.",
)
