"""A plain Python function as a tool."""

import asyncio
import inspect
import re
from collections.abc import Callable
from typing import Annotated, Any, get_args, get_origin

import msgspec

from omp.agent.arguments import schema_of
from omp.agent.permissions import Tier
from omp.agent.tool import Output, Tool, ToolContext, doc
from omp.base import jsonio
from omp.base.errors import OmpError
from omp.base.text import one_line


class FunctionTool(Tool[Any]):
    """The signature gives the arguments, and the docstring the description.

    By default a call counts as an edit in the project: it needs no approval, and plan mode refuses it.
    """

    def __init__(self, function: Callable[..., Any], *, name: str = "", tier: Tier = "write") -> None:
        self.name = name or getattr(function, "__name__", "")
        if not re.fullmatch(r"[A-Za-z0-9_-]{1,64}", self.name):
            raise OmpError(f"`{self.name}` cannot name a tool. Pass FunctionTool(function, name=...).")
        self.description = inspect.getdoc(function) or self.name
        self.tier = tier
        self._function = function
        try:
            parameters = inspect.signature(function, eval_str=True).parameters.values()
            self._type = msgspec.defstruct("Arguments", list(map(_field, parameters)), kw_only=True)
            schema_of(self._type)
        except (TypeError, NameError, ValueError) as error:
            raise OmpError(
                f"The arguments of the tool {self.name} cannot be given as JSON: {error}"
            ) from None

    def subject(self, arguments: Any) -> str:
        return one_line(
            " ".join(f"{name}={jsonio.dumps(value)}" for name, value in _given(arguments).items())
        )

    async def run(self, arguments: Any, context: ToolContext) -> Output:
        try:
            value = await self._call(_given(arguments))
        except OmpError:
            raise
        except Exception as error:  # the function's own, which the model may be able to avoid
            raise OmpError(f"{type(error).__name__}: {error}") from None
        if isinstance(value, Output):
            return value
        if value is None:
            return Output("Done.")
        return Output(value if isinstance(value, str) else jsonio.dumps(value))

    async def _call(self, arguments: dict[str, Any]) -> Any:
        if inspect.iscoroutinefunction(self._function):
            return await self._function(**arguments)
        value = await asyncio.to_thread(self._function, **arguments)  # other sessions go on meanwhile
        return await value if inspect.isawaitable(value) else value

    @property
    def _arguments_type(self) -> Any:
        return self._type


def _given(arguments: Any) -> dict[str, Any]:
    return msgspec.structs.asdict(arguments)


def _field(parameter: inspect.Parameter) -> Any:
    if parameter.kind not in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY):
        raise TypeError(f"`{parameter}` cannot be passed by name.")
    kind: Any = Any if parameter.annotation is parameter.empty else parameter.annotation
    if get_origin(kind) is Annotated:
        plain, *notes = get_args(kind)
        kind = Annotated[plain, *(doc(each) if isinstance(each, str) else each for each in notes)]
    if parameter.default is parameter.empty:
        return parameter.name, kind
    return parameter.name, kind, msgspec.field(default_factory=lambda: parameter.default)
