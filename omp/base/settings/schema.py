"""All the settings that there are. This drives validation, `omp config`, completion and the reference."""

from collections.abc import Iterable
from types import ModuleType
from typing import Any

from omp.base.errors import OmpError, did_you_mean
from omp.base.settings.setting import Setting


class Schema(dict[str, Setting[Any]]):
    """By key, in alphabetical order."""

    def __init__(self, modules: Iterable[ModuleType]) -> None:
        """Collect the settings that these modules declare, alone or as the values of a dict."""
        declared = [value for module in modules for name, value in vars(module).items() if name.isupper()]
        grouped = [member for value in declared if isinstance(value, dict) for member in value.values()]
        by_key = {value.key: value for value in declared + grouped if isinstance(value, Setting)}
        super().__init__(sorted(by_key.items()))

    def meanings(self) -> dict[str, str]:
        return {key: setting.help for key, setting in self.items()}

    def section(self, name: str) -> list[Setting[Any]]:
        return [setting for key, setting in self.items() if key.startswith(f"{name}.")]

    def has_lookalike(self, key: str) -> bool:
        """Whether a key is a letter or two away from a setting's."""
        from difflib import get_close_matches

        as_long = [known.lower() for known in self if abs(len(known) - len(key)) <= 2]
        return bool(get_close_matches(key.lower(), as_long, n=1, cutoff=0.87))

    def find(self, key: str) -> Setting[Any]:
        if members := self.section(key):
            raise OmpError(f"`{key}` is a section. It has {', '.join(setting.key for setting in members)}.")
        if key not in self:
            hint = did_you_mean(key, self) or " See `omp config list`."
            raise OmpError(f"There is no setting `{key}`.{hint}")
        return self[key]
