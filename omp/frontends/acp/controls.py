"""What the editor shows around a conversation: mode, model, commands, usage and title."""

from collections.abc import Iterable
from typing import Any

from omp.agent.command import Command
from omp.agent.log import store
from omp.agent.log.entries import TitleChange
from omp.agent.log.usage import context_tokens, total_cost
from omp.agent.session import SHELL_ESCAPE, Session
from omp.agent.settings import APPROVAL_MODE
from omp.base.errors import OmpError, did_you_mean
from omp.base.jsonrpc import Json
from omp.base.text import one_line
from omp.frontends.acp.editor import Editor
from omp.llm.settings import THINKING

MODES = {"default": "Read, edit and run commands", "plan": "Change nothing until a plan is approved"}
NOT_OFFERED = (SHELL_ESCAPE, "new", "resume")
"""Only the editor can leave a session."""


class Controls:
    def __init__(self, session: Session, editor: Editor) -> None:
        self._host = session.host
        self._session = session
        self._editor = editor
        self._selectors = self._known_models()
        self._told: dict[str, Json] = {}

    def describe(self) -> Json:
        """The part of the response to opening a session."""
        modes = [{"id": name, "name": name.capitalize(), "description": text} for name, text in MODES.items()]
        self._told = self._choices()
        return {
            "modes": {"currentModeId": self._mode, "availableModes": modes},
            "configOptions": self.options(),
        }

    def options(self) -> list[Json]:
        host = self._host
        selectors = dict.fromkeys([*self._selectors, host.model.selector])
        return [
            _select("mode", self._mode, MODES, category="mode"),
            _select("model", host.model.selector, selectors, category="model"),
            _select("thinking", host.model.thinking, THINKING.choices, category="thought_level"),
            _select(
                "approval",
                host.settings[APPROVAL_MODE],
                APPROVAL_MODE.choices,
                description=APPROVAL_MODE.help,
            ),
        ]

    async def set(self, name: str, value: str) -> None:
        host = self._host
        if name == "mode" and value in MODES:
            await host.set_mode("plan" if value == "plan" else "default")
        elif name == "mode":
            raise OmpError(f"There is no mode `{value}`. Choose {' or '.join(MODES)}.")
        elif name == "model":
            await host.set_model(value)
        elif name == "thinking":
            host.set_thinking(value)
        elif name == "approval":
            self._session.set_approval_mode(value)
        else:
            raise OmpError(
                f"There is no option `{name}`.{did_you_mean(name, (o['id'] for o in self.options()))}"
            )
        self.refresh()

    def rename(self, title: str) -> None:
        self._host.log.append(TitleChange(title))
        self._tell({"session_info_update": {"title": title}})

    def refresh(self) -> None:
        """Tell the editor what can change within a turn, if it has."""
        self._tell(self._choices() | self._usage())

    def refresh_all(self) -> None:
        self._selectors = self._known_models()
        self.refresh()
        commands = [
            _listed(each) for each in self._session.commands().values() if each.name not in NOT_OFFERED
        ]
        self._tell({"available_commands_update": {"availableCommands": commands}})
        if (path := self._host.log.path) and path.exists():
            self._tell({"session_info_update": {"title": store.summarise(path).title}})

    def _known_models(self) -> list[str]:
        return [model.selector for model in self._host.client.catalog.models]

    @property
    def _mode(self) -> str:
        return "plan" if self._host.read_only else "default"

    def _choices(self) -> dict[str, Json]:
        return {
            "current_mode_update": {"currentModeId": self._mode},
            "config_option_update": {"configOptions": self.options()},
        }

    def _usage(self) -> dict[str, Json]:
        log = self._host.log
        model = self._host.model
        usage: Json = {"used": context_tokens(log.messages), "size": model.context_window}
        if (cost := total_cost(log.entries)) or model.price:
            usage["cost"] = {"amount": cost, "currency": "USD"}
        return {"usage_update": usage}

    def _tell(self, updates: dict[str, Json]) -> None:
        for kind, fields in updates.items():
            if self._told.get(kind) != fields:
                self._told[kind] = fields
                self._editor.update(kind, **fields)


def _listed(command: Command) -> Json:
    listed: Json = {"name": command.name, "description": one_line(command.help, 200)}
    if command.usage:
        listed["input"] = {"hint": command.usage}
    return listed


def _select(name: str, current: str, values: Iterable[str], **more: Any) -> Json:
    options = [{"value": value, "name": value} for value in values]
    return {
        "id": name,
        "name": name.capitalize(),
        "type": "select",
        "currentValue": current,
        "options": options,
        **more,
    }
