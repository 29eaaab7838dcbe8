"""The `todo` tool."""

from collections.abc import Iterable
from typing import Any

from omp.agent.extension import Extension
from omp.agent.log.entries import CustomEntry
from omp.agent.report import Step
from omp.agent.tool import Arguments, Output, Tool, ToolContext, ToolUse


class TodoArguments(Arguments, frozen=True):
    todos: tuple[Step, ...]


class Todo(Tool[TodoArguments]):
    name = "todo"
    description = (
        "Keep a checklist for work of several steps. Send the whole list each time, with one item "
        "in_progress."
    )
    tier = "read"
    aliases = {"plan": "todos", "step": "content", "activeForm": "", "id": "", "priority": ""}

    async def run(self, arguments: TodoArguments, context: ToolContext) -> Output:
        todos = arguments.todos
        outcome = f"{sum(item.status == 'completed' for item in todos)} of {len(todos)} done"
        return Output(outcome, outcome, todos=todos)


class Todos(Extension):
    _tools = (Todo(),)

    def tools(self) -> Iterable[Tool[Any]]:
        return self._tools

    async def after_tool(self, use: ToolUse, output: Output) -> Output:
        if isinstance(use.arguments, TodoArguments):
            unfinished = any(item.status != "completed" for item in use.arguments.todos)
            checklist = "\n".join(step.line for step in use.arguments.todos)
            self.host.record(CustomEntry("open_todos", checklist if unfinished else ""))
        return output

    async def before_cut(self) -> str:
        checklist = self.host.recorded("open_todos")
        return f"Todo list:\n{checklist}" if checklist else ""
