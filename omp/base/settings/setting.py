"""One setting: its name, type and default, and how outside values become that type."""

import re
from typing import Annotated, Any, Generic, Literal, TypeVar, get_args, get_origin

import msgspec

from omp.base import jsonio, yamlfile
from omp.base.errors import OmpError, did_you_mean
from omp.base.text import one_line

T = TypeVar("T")
Count = Annotated[int, msgspec.Meta(ge=0)]
Positive = Annotated[int, msgspec.Meta(gt=0)]
Seconds = Annotated[float, msgspec.Meta(gt=0, le=1e7)]

BOOLEANS = dict.fromkeys(("true", "yes", "on", "1"), True) | dict.fromkeys(("false", "no", "off", "0"), False)
_TYPE_NAMES = {str: "text", int: "integer", float: "number", list: "list", dict: "mapping"}


class Setting(Generic[T]):
    """Declare as `Setting[Type](key, default, help)` in its owner's `settings.py`.

    `shareable` lets a repository set it without trust. `env` replaces the derived `OMP_*` name.
    """

    __orig_class__: Any

    def __init__(
        self, key: str, default: T, help: str, *, env: str = "", secret: bool = False, shareable: bool = False
    ) -> None:
        self.key = key
        self.default = default
        self.help = help
        self.env = env or "OMP_" + re.sub(r"\.|(?<=[a-z])(?=[A-Z])", "_", key).upper()
        self.secret = secret
        self.shareable = shareable

    @property
    def kind(self) -> Any:
        return get_args(self.__orig_class__)[0]

    @property
    def _base(self) -> Any:
        kind = get_args(self.kind)[0] if get_origin(self.kind) is Annotated else self.kind
        return get_origin(kind) or kind

    @property
    def choices(self) -> tuple[str, ...]:
        if self._base is bool:
            return ("true", "false")
        return get_args(self.kind) if self._base is Literal else ()

    @property
    def type_name(self) -> str:
        return " | ".join(self.choices) or _TYPE_NAMES.get(self._base, "mapping")

    def convert(self, value: Any) -> T:
        """Validate a value from a file, the environment or the command line."""
        shown = "that value" if self.secret else f"`{one_line(as_text(value), 60)}`"
        if self.choices:
            word = as_text(value).strip().lower()
            options: dict[str, Any] = BOOLEANS if self._base is bool else {c.lower(): c for c in self.choices}
            if word not in options:
                hint = did_you_mean(word, self.choices)
                raise OmpError(f"{self.key} cannot be {shown}; it is one of {', '.join(self.choices)}.{hint}")
            value = options[word]
        elif self._base is str and isinstance(value, int | float):
            value = as_text(value)
        elif isinstance(value, str) and self._base is not str:
            value = self._from_text(value.strip())
        try:
            converted: T = msgspec.convert(value, self.kind, strict=False)
        except msgspec.ValidationError as error:
            problem = str(error).replace("`float`", "a number").replace("`int`", "a whole number")
            problem = problem.removesuffix(", got `str`")  # true of all that is typed
            raise OmpError(f"{self.key} cannot be {shown}: {problem}.\n{self.help}") from None
        return converted

    def _from_text(self, text: str) -> Any:
        if self._base in (int, float):
            return text
        if self._base is list and not text.startswith("["):
            return [item.strip() for item in text.split(",") if item.strip()]
        return yamlfile.parse(text, self.key)


def as_text(value: object) -> str:
    """A value as `omp config set` would take it."""
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    return value if isinstance(value, str) else jsonio.dumps(value)
