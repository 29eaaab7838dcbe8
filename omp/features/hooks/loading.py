"""Python extensions: imported behind the prompt, and kept from breaking the session."""

import asyncio
import atexit
import inspect
import sys
import threading
import traceback
from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from contextvars import copy_context
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any

from omp.agent.events import Progress
from omp.agent.extension import Extension, Restart
from omp.agent.group import Factory
from omp.agent.host import Host
from omp.agent.tool import ToolUse
from omp.base import paths, scope, storage
from omp.base.errors import OmpError
from omp.base.ids import short_id
from omp.base.reporting import explain
from omp.features.hooks import openfiles
from omp.features.hooks.settings import EXTENSIONS

IMPORT_SECONDS = 30
_METHODS = [name for name in vars(Extension) if not name.startswith("_") and name != "for_helper"]
_GUARDS = ("before_tool", "concerns")
_MAY_RAISE = {
    **dict.fromkeys(
        ("admit", "before_request", "before_tool", "concerns", "before_question", "after_tool"), OmpError
    ),
    **dict.fromkeys(("on_delta", "on_reply"), Restart),
}


async def load(host: Host) -> tuple[type[Extension], ...]:
    """The classes that the settings name: the project's, then the user's."""
    bases = {"project": host.settings.project.root, "user": paths.home()}
    targets = dict.fromkeys(
        paths.resolve(name, bases.get(source, host.cwd)) if name.endswith(".py") or "/" in name else name
        for source, names in host.settings.each(EXTENSIONS)
        for name in names
    )
    if not scope.current().runs_extensions:
        scope.current().runs_extensions = True
        atexit.register(openfiles.finish_all)  # the first to be registered is the last to run
    classes: list[type[Extension]] = []
    for target in targets:
        host.emit(Progress("extensions", f"Loading {target}"))
        try:
            classes += await asyncio.wait_for(asyncio.wrap_future(_in_thread(target)), IMPORT_SECONDS)
        except TimeoutError:
            classes.append(_stand_in(host, target, f"importing it took over {IMPORT_SECONDS} s."))
        except OmpError as error:
            classes.append(_stand_in(host, target, str(error)))
        finally:
            host.emit(Progress("extensions", ""))
    return tuple(classes)


async def started(host: Host, factory: Factory) -> Extension | None:
    """The running extension. If it fails to start, and may have held a guard, a stand-in that blocks."""
    kind = factory if isinstance(factory, type) else type(getattr(factory, "__self__", factory))
    try:
        if (plugin := factory(host)) is None:
            return None
        await plugin.start()
        await plugin.ready()
    except Exception as error:
        if all(getattr(kind, name, None) is getattr(Extension, name) for name in _GUARDS):
            host.warn(f"Skipped the extension {kind.__name__}: {_describe(error, kind)}")
            return None
        plugin = _stand_in(host, kind.__name__, _describe(error, kind))(host)
    for name in _METHODS:
        if getattr(type(plugin), name) is not getattr(Extension, name):
            setattr(plugin, name, _shielded(host, plugin, name))
    return plugin


def _stand_in(host: Host, name: Path | str, cause: str) -> type[Extension]:
    """What did not load may have held a guard, so this takes its place and refuses every call."""
    problem = (
        f"The extension {name} did not load: {cause}\n"
        f"Tool calls are blocked until it is mended or taken out of `{EXTENSIONS.key}`, and omp is restarted."
    )
    host.warn(problem)

    class StandIn(Extension):
        async def before_tool(self, use: ToolUse) -> ToolUse:
            raise OmpError(problem)

    return StandIn


def _in_thread(target: Path | str) -> "Future[list[type[Extension]]]":
    """A daemon thread, unlike one from a pool, does not hold up omp's exit."""
    future: Future[list[type[Extension]]] = Future()

    def work() -> None:
        try:
            future.set_result(_classes(target))
        except BaseException as error:  # even `sys.exit()`
            future.set_exception(OmpError(_describe(error, target)))

    future.set_running_or_notify_cancel()
    threading.Thread(target=copy_context().run, args=[work], daemon=True).start()
    return future


def _classes(target: Path | str) -> list[type[Extension]]:
    if isinstance(target, str):
        module = import_module(target)
    else:
        # From source alone: trust does not cover a `.pyc` that lies beside it.
        module = ModuleType(f"omp_extension_{short_id()}")
        module.__file__ = str(target)
        sys.modules[module.__name__] = module
        exec(compile(storage.read_bytes(target), target, "exec", dont_inherit=True), vars(module))
    found = [
        value
        for value in vars(module).values()
        if inspect.isclass(value)
        and issubclass(value, Extension)
        and value.__module__.startswith(module.__name__)
    ]
    if not found:
        raise OmpError("it defines no subclass of omp.agent.extension.Extension.")
    return [kind for kind in found if not any(kind in other.__bases__ for other in found)]


def _shielded(host: Host, plugin: Extension, name: str) -> Any:
    """Wrap a method. If it fails it is reported once and left out, except that a failing guard blocks."""
    method = getattr(plugin, name)
    default = getattr(Extension(host), name)

    @contextmanager
    def reporting() -> Iterator[None]:
        try:
            yield
        except Exception as error:
            if isinstance(error, _MAY_RAISE.get(name, ())):
                raise
            problem = f"{type(plugin).__name__}.{name} failed: {_describe(error, type(plugin))}"
            if name in _GUARDS:
                raise OmpError(f"Blocked: {problem}") from None
            setattr(plugin, name, default)
            host.warn(f"{problem} It is off for this session.")

    def call(*arguments: Any) -> Any:
        with reporting():
            return _checked(name, method(*arguments), default(*arguments))
        return default(*arguments)

    async def call_async(*arguments: Any) -> Any:
        with reporting():
            result = method(*arguments)
            return _checked(
                name, await result if inspect.isawaitable(result) else result, await default(*arguments)
            )
        return await default(*arguments)

    return call_async if inspect.iscoroutinefunction(default) else call


def _checked(name: str, result: Any, usual: Any) -> Any:
    """Returning nothing means "no change". Generators run here, where their errors are caught."""
    if result is None or usual is None:
        return usual
    if isinstance(usual, tuple):
        return tuple(result)
    if not isinstance(result, type(usual)):
        raise TypeError(f"it returned {type(result).__name__} instead of {type(usual).__name__}")
    return result


def _describe(error: BaseException, origin: Path | str | type) -> str:
    """The error, with the last line of the extension's own file that led to it."""
    if isinstance(error, OmpError | FileNotFoundError):
        return explain(error)
    file = str(origin)
    if isinstance(origin, type):
        file = getattr(sys.modules.get(origin.__module__), "__file__", "")
    lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == file]
    place = f" ({file}:{lines[-1]})" if lines else ""
    return f"{type(error).__name__}: {error}{place}."
