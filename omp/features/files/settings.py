"""Settings of the edit tool."""

from typing import Literal

from omp.base.settings.setting import Setting

EDIT_MODE = Setting[Literal["replace", "hashline"]](
    "edit.mode",
    "replace",
    "How the model names what to edit: by quoting it, or by the line numbers of a tagged snapshot.",
    shareable=True,
)
