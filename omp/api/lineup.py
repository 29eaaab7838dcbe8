"""The features of a session, in order. This is the only module that imports their code."""

from collections.abc import Sequence
from functools import partial

from omp.agent.group import Factory
from omp.features.advisor.extension import Advisor
from omp.features.approvals.extension import Approvals
from omp.features.ask.extension import Asking
from omp.features.compaction.extension import Compaction
from omp.features.configuration.extension import Configuration
from omp.features.files.extension import Files
from omp.features.history.extension import History
from omp.features.hooks.extension import Hooks
from omp.features.hooks.plugins import Plugins
from omp.features.instructions.extension import Instructions
from omp.features.lsp.extension import LanguageServers
from omp.features.mcp.extension import Mcp
from omp.features.memory.extension import Memory
from omp.features.mermaid.extension import Mermaid
from omp.features.models.extension import Models
from omp.features.plan.extension import PlanMode
from omp.features.progress.extension import Repetition
from omp.features.rules.extension import Rules
from omp.features.scripting.extension import functions, named_tools, shaped_answers
from omp.features.shell.extension import Shell
from omp.features.skills.extension import Skills
from omp.features.subagents.extension import Subagents
from omp.features.todo.extension import Todos
from omp.features.toolsearch.extension import ToolSearch
from omp.features.undo.extension import Undo
from omp.features.web.extension import Web


def features(own: Sequence[Factory] = ()) -> list[Factory]:
    """`own` are the extensions of a program that embeds omp.

    Settings are refreshed first. Plan mode is on before the shell stops the jobs that can write.
    Approval judges a call after every amendment, and snapshots follow it.
    Compaction measures what all others added. A file cannot take the name of a built-in command.
    """
    return [
        Configuration,
        Instructions,
        Models,
        History,
        Files,
        PlanMode,
        Shell,
        Todos,
        Asking,
        LanguageServers,
        Web,
        Mermaid,
        Memory,
        Subagents,
        Advisor,
        Mcp,
        functions,
        named_tools,
        Rules,
        partial(Plugins, given=own),
        Hooks,
        ToolSearch,
        Approvals,
        Undo,
        shaped_answers,
        Repetition,
        Compaction,
        Skills,
    ]
