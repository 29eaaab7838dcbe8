"""`omp.run` and `omp.open_session`. docs/python.md describes their arguments."""

import os
from collections.abc import AsyncIterator, Callable, Iterable, Mapping
from contextlib import AsyncExitStack, asynccontextmanager
from pathlib import Path
from typing import Any, TypedDict, Unpack

from omp.agent.extension import Extension
from omp.agent.log import store
from omp.agent.options import Options, real_folder
from omp.agent.settings import APPROVAL_MODE, ApprovalMode
from omp.agent.tool import Tool
from omp.api.conversation import Session
from omp.api.functions import FunctionTool
from omp.api.program import Approver, Program
from omp.api.result import Result
from omp.api.runtime import Runtime
from omp.base.errors import OmpError, did_you_mean
from omp.base.project import find_project
from omp.base.tasks import uninterrupted

AnyPath = str | os.PathLike[str]


class Choices(TypedDict, total=False):
    cwd: AnyPath
    model: str
    tools: Iterable[str | Tool[Any] | Callable[..., Any]]
    builtin_tools: bool
    extensions: Iterable[Callable[[Any], Extension]]
    approve: Approver | None
    approval_mode: ApprovalMode
    plan: bool
    settings: Mapping[str, Any]
    append_system_prompt: str
    output_schema: dict[str, Any] | None
    add_dirs: Iterable[AnyPath]
    resume: AnyPath | None
    save: bool
    max_turns: int | None
    max_time: float | None
    max_cost: float | None
    runtime: Runtime | None


async def run(prompt: str, **choices: Unpack[Choices]) -> Result:
    """Open a session, work on one prompt, and close it."""
    async with open_session(**choices) as session:
        return await session.run(prompt)


@asynccontextmanager
async def open_session(**choices: Unpack[Choices]) -> AsyncIterator[Session]:
    for name in choices.keys() - Choices.__annotations__.keys():
        raise TypeError(f"There is no argument `{name}`.{did_you_mean(name, Choices.__annotations__)}")
    flags = dict(choices.get("settings", {}))
    if "approval_mode" in choices:
        flags[APPROVAL_MODE.key] = choices["approval_mode"]
    program = Program(choices.get("approve"))
    async with AsyncExitStack() as stack:
        runtime = choices.get("runtime")
        if runtime is None:
            runtime = await stack.enter_async_context(Runtime(max_cost=choices.get("max_cost")))
        elif choices.get("max_cost") is not None:
            raise OmpError("The budget belongs to the runtime. Pass max_cost to `omp.Runtime`.")
        with runtime.scope.entered():
            options = _options(choices)
        session = await runtime.open(options, program, list(choices.get("extensions", ())), flags)
        try:
            yield Session(session, program, runtime.scope)
        finally:
            with runtime.scope.entered():
                await uninterrupted(session.close())


def _options(choices: Choices) -> Options:
    cwd = real_folder(choices.get("cwd", "."))
    given = list(choices.get("tools", ()))
    names = [each for each in given if isinstance(each, str)]
    functions = [
        each if isinstance(each, Tool) else FunctionTool(each) for each in given if not isinstance(each, str)
    ]
    chosen = None
    if names or not choices.get("builtin_tools", True):
        chosen = frozenset([*names, *(tool.name for tool in functions)])
    resume = choices.get("resume")
    return Options(
        cwd=cwd,
        added_folders=tuple(
            real_folder(cwd / Path(name).expanduser()) for name in choices.get("add_dirs", ())
        ),
        model=choices.get("model", ""),
        resume=store.find(os.fspath(resume), find_project(cwd)) if resume else None,
        save=choices.get("save", True),
        max_turns=_positive("max_turns", choices.get("max_turns")),
        max_seconds=_positive("max_time", choices.get("max_time")),
        plan=choices.get("plan", False),
        tools=chosen,
        # The callback can say yes or no, but not answer the model's own questions.
        withheld_tools=frozenset({"ask"}).difference(tool.name for tool in functions),
        functions=tuple(functions),
        prompts_approve=False,
        output_schema=choices.get("output_schema"),
        instructions=choices.get("append_system_prompt", ""),
    )


def _positive(name: str, limit: Any) -> Any:
    if limit is not None and not limit > 0:
        raise OmpError(f"{name} must be above 0.")
    return limit
