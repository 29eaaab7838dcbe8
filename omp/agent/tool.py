"""What a tool is."""

import sys
from collections.abc import Callable, Mapping
from functools import cached_property
from typing import Any, Generic, TypeVar, get_args

import msgspec
from msgspec import Struct

from omp.agent.arguments import respelled, schema_of, unknown_names, wrong_choices
from omp.agent.permissions import Access, Tier
from omp.agent.report import Step, Touched
from omp.base.errors import OmpError
from omp.base.text import prompt_beside
from omp.llm.messages import Image, ToolCall, View
from omp.llm.request import ToolSpec

A = TypeVar("A")


def doc(description: str, **limits: Any) -> msgspec.Meta:
    """Describe an argument to the model: `path: Annotated[str, doc("...")]`."""
    return msgspec.Meta(description=description, **limits)


class Arguments(Struct, frozen=True, kw_only=True):
    """Subclass this to declare a tool's arguments; it gives both the schema and the validation."""


class Output(Struct, frozen=True):
    text: str
    outcome: str = ""
    """A few words for the user, such as `12 lines`."""
    is_error: bool = False
    details: dict[str, Any] = {}
    """The tool's own record, which is logged with the result."""
    images: tuple[Image, ...] = ()
    diff: str = ""
    preview: str = ""
    """The end of a command's output."""
    todos: tuple[Step, ...] | None = None
    touched: Touched = Touched()
    """Left empty, it becomes the files that the call's `Access` named."""


class ToolContext(Struct, frozen=True):
    call_id: str
    progress: Callable[[str], None]
    """Show more live output."""
    access: Access
    """What was approved."""


class Tool(Generic[A]):
    """Subclass as `Tool[ItsArguments]`. Raising `OmpError` gives the model an error result."""

    name: str
    tier: Tier = "exec"
    deferred = False
    """Left out of requests until the model looks for it, which keeps them small."""
    delegates = False
    """It waits for the calls of other agents, so it takes none of the places that those need."""
    unlisted: tuple[str, ...] = ()
    """Arguments that work, but that the schema leaves out: only other agents' habits bring them."""
    remote: tuple[str, str] | None = None
    """For the tool of a server: that server's name, and the tool's own name there."""
    aliases: Mapping[str, str] = {}
    """Other agents' names for its arguments, each with the name here, or with "" if it changes nothing."""
    __orig_bases__: Any

    @cached_property
    def description(self) -> str:
        """Assign a short one in the class. A long one is `NAME.md`, beside the class's module."""
        return prompt_beside(sys.modules[type(self).__module__].__file__ or "", self.name)

    @cached_property
    def spec(self) -> ToolSpec:
        schema = schema_of(self._arguments_type)
        if self.unlisted:
            listed = {name: each for name, each in schema["properties"].items() if name not in self.unlisted}
            schema = schema | {"properties": listed}
        return ToolSpec(self.name, self.description, schema)

    def respell(self, arguments: dict[str, Any]) -> dict[str, Any]:
        """The arguments as the schema spells them. Guards and hooks see them so, whatever the model wrote."""
        return respelled(arguments, self._accepted, self.aliases)

    def ignored(self, arguments: dict[str, Any]) -> list[str]:
        """Those of the respelled arguments that have no effect. The result names them."""
        if self.remote:  # its server gets them all, and is the judge
            return []
        return list(dict.fromkeys(unknown_names(arguments, self._accepted)))

    def parse(self, arguments: dict[str, Any]) -> A:
        """Validate respelled arguments."""
        given = {name: value for name, value in arguments.items() if value is not None}
        try:
            parsed: A = msgspec.convert(given, self._arguments_type, strict=False)
        except msgspec.ValidationError as error:
            advice = "".join(dict.fromkeys(wrong_choices(given, self._accepted)))
            raise OmpError(f"Invalid arguments for {self.name}: {error}.{advice}") from None
        return parsed

    def subject(self, arguments: A) -> str:
        """What follows the name in the call's line: a path, a command."""
        return ""

    def access(self, arguments: A) -> Access:
        """Asked once, just before approval. It must change nothing."""
        return Access(self.tier)

    def preview(self, arguments: A) -> View | None:
        """What the user should see before approving the call."""
        return None

    def concurrent(self, arguments: A) -> bool:
        """Whether the call may run beside others of its turn."""
        return self.tier == "read"

    def polls(self, arguments: A) -> bool:
        """Whether the call waits for something outside, so that repeating it is no sign of being stuck."""
        return False

    async def run(self, arguments: A, context: ToolContext) -> Output:
        raise NotImplementedError

    @property
    def _accepted(self) -> dict[str, Any]:
        return schema_of(self._arguments_type) if self.unlisted else self.spec.parameters

    @property
    def _arguments_type(self) -> Any:
        return get_args(self.__orig_bases__[0])[0]


class ToolUse(Struct, frozen=True):
    """A call whose tool is known and whose arguments are valid."""

    call: ToolCall
    tool: Tool[Any]
    arguments: Any
    title: str
    access: Access
    approved: bool = False
    """A hook has consented to it, which spares the usual question."""

    @classmethod
    def of(cls, call: ToolCall, tool: Tool[Any]) -> "ToolUse":
        call = msgspec.structs.replace(call, arguments=tool.respell(call.arguments))
        if "\0" in str(call.arguments.get("path")) + str(call.arguments.get("command")):
            raise OmpError("A path or command cannot contain a NUL character.")
        arguments = tool.parse(call.arguments)
        title = f"{tool.name} {tool.subject(arguments)}".rstrip()
        return cls(call, tool, arguments, title, tool.access(arguments))

    def amended(self, arguments: dict[str, Any]) -> "ToolUse":
        return ToolUse.of(msgspec.structs.replace(self.call, arguments=arguments), self.tool)
