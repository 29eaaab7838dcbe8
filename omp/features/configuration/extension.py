"""Keeps settings current, asks for trust, and offers `/settings`."""

from collections.abc import Iterable
from typing import Any

from omp.agent.command import Command
from omp.agent.extension import Extension
from omp.agent.frontend import Option, Question
from omp.agent.host import Host
from omp.base.errors import OmpError
from omp.base.settings.schema import Schema
from omp.base.settings.setting import Setting
from omp.llm.messages import UserMessage, View
from omp.llm.settings import ROLES
from omp.workspace import trust
from omp.workspace.sources import notices, unsupported


class Refreshing(Extension):
    """Takes in what the user has saved meanwhile."""

    def on_prompt(self, message: UserMessage) -> UserMessage:
        self._refresh()
        return message

    async def before_request(self) -> None:
        self._refresh()

    def _refresh(self) -> None:
        try:
            self.host.settings.refresh()
        except OmpError as error:
            self.host.warn(f"{error} The earlier settings stay in force.")


class Configuration(Refreshing):
    def for_helper(self, host: Host) -> Extension:
        return Refreshing(host)

    async def start(self) -> None:
        host = self.host
        for warning in host.settings.unknown_keys():
            host.warn(warning)
        project = host.settings.project
        if notice := unsupported.notice(project, unsupported.GUARDS):
            host.warn(notice)
        notice = unsupported.notice(project, unsupported.OTHERS)
        if notice and notices.is_news(f"{project.root} {notice}"):
            host.warn(notice)
        notice = unsupported.notice_of_users_guards()
        if notice and notices.is_news(notice):
            host.warn(notice)
        if names := trust.ignored_names(host.project, host.settings.withheld):
            host.warn(trust.ignored_notice(names))

    def commands(self) -> Iterable[Command]:
        yield Command("settings", "Show or change settings", self._settings, "[KEY [VALUE]]", self._complete)

    def _complete(self, before: str) -> Iterable[str]:
        schema = self.host.settings.schema
        if not before:
            return schema.meanings()
        setting = schema.get(before)
        if setting in ROLES.values():
            return [model.selector for model in self.host.client.catalog.models]
        return setting.choices if setting else ()

    async def _settings(self, line: str) -> None:
        schema = self.host.settings.schema
        key, _, value = line.partition(" ")
        self.host.settings.refresh()
        if value:
            self._save(schema.find(key), value.strip())
        elif self.host.frontend.interactive:
            await self._browse(key)
        else:
            chosen = [s for name, s in schema.items() if key in name] or [schema.find(key)]
            self.host.show(View(body="\n".join(f"{s.key}: {self.host.settings.shown(s)}" for s in chosen)))

    async def _browse(self, key: str) -> None:
        settings = self.host.settings
        sections = _sections(settings.schema)
        if not key:
            options = (
                Option(name, f"{name:14} {', '.join(_short_names(sections[name]))}") for name in sections
            )
            key = await self._choose(Question("Settings", tuple(options)))
        if key in sections:
            options = (Option(s.key, f"{s.key:32} {settings.shown(s)}") for s in sections[key])
            key = await self._choose(Question(f"Settings: {key}", tuple(options)))
        if key:
            setting = settings.schema.find(key)
            choices = tuple(Option(choice, choice) for choice in setting.choices)
            title = f"{key} is {settings.shown(setting)}. {setting.help}"
            question = Question(title, choices, free_text="" if choices else "a new value")
            if value := await self._choose(question):
                self._save(setting, value)

    async def _choose(self, question: Question) -> str:
        answer = await self.host.ask(question)
        return (answer.key or answer.text) if answer else ""

    def _save(self, setting: Setting[Any], text: str) -> None:
        settings = self.host.settings
        source = settings.choose(setting, setting.convert(text))
        caveat = "" if source == "user" else f" In later chats, the {source}'s value wins again."
        self.host.inform(f"{setting.key} is now {settings.shown(setting)}.{caveat}")


def _sections(schema: Schema) -> dict[str, list[Setting[Any]]]:
    sections: dict[str, list[Setting[Any]]] = {}
    for setting in schema.values():
        section, dot, _ = setting.key.partition(".")
        sections.setdefault(section if dot else "general", []).append(setting)
    return dict(sorted(sections.items()))


def _short_names(settings: list[Setting[Any]]) -> Iterable[str]:
    return (setting.key.rpartition(".")[2] for setting in settings)
