"""omp: a terminal coding agent with long-term memory. docs/python.md describes the names here."""

from omp.base.version import VERSION

# Nothing else is imported here: until the command has cleaned `sys.path`, a clone could shadow it.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from omp.agent.command import Command as Command
    from omp.agent.events import Event as Event
    from omp.agent.extension import Extension as Extension
    from omp.agent.frontend import Question as Question
    from omp.agent.tool import Output as Output
    from omp.agent.tool import Tool as Tool
    from omp.api.conversation import Session as Session
    from omp.api.functions import FunctionTool as FunctionTool
    from omp.api.public import open_session as open_session
    from omp.api.public import run as run
    from omp.api.result import Result as Result
    from omp.api.result import RunFailed as RunFailed
    from omp.api.runtime import Runtime as Runtime
    from omp.base.errors import OmpError as OmpError

__version__ = VERSION

# Each is imported when first used: the command line imports this module too, and must not wait for them.
_MODULES = {
    "Command": "omp.agent.command",
    "Event": "omp.agent.events",
    "Extension": "omp.agent.extension",
    "FunctionTool": "omp.api.functions",
    "OmpError": "omp.base.errors",
    "Output": "omp.agent.tool",
    "Question": "omp.agent.frontend",
    "Result": "omp.api.result",
    "RunFailed": "omp.api.result",
    "Runtime": "omp.api.runtime",
    "Session": "omp.api.conversation",
    "Tool": "omp.agent.tool",
    "open_session": "omp.api.public",
    "run": "omp.api.public",
}


def __getattr__(name: str) -> object:
    from importlib import import_module

    if name not in _MODULES:
        raise AttributeError(f"module 'omp' has no attribute {name!r}")
    return getattr(import_module(_MODULES[name]), name)


def __dir__() -> list[str]:
    return [*globals(), *_MODULES]
