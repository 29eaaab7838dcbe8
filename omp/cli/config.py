"""`omp config`"""

from collections.abc import Iterable
from typing import Any

import click

from omp.api.settings import SCHEMA, load_settings
from omp.base import secrets, storage
from omp.base.errors import OmpError
from omp.base.project import find_project
from omp.base.settings.layers import Settings, config_file
from omp.base.settings.setting import Setting, as_text
from omp.cli import common
from omp.cli.common import json_option, remark
from omp.llm.settings import ROLES
from omp.workspace import trust


@common.completer
def _complete_value(context: click.Context) -> Iterable[str]:
    setting = SCHEMA.find(context.params.get("key") or "")
    if setting in ROLES.values():
        return common.known_models()
    return setting.choices


key_argument = click.argument("key", shell_complete=common.completer(lambda _: SCHEMA.meanings()))
project_option = common.project_option("Use the project's .omp/config.yml.")


@click.group()
def config() -> None:
    """Show and change settings.

    Flags win over the environment, that over the project's file, and that over the user's.
    """


@config.command("list")
@common.project_option("Only those that the project sets.")
@json_option
def list_(in_project: bool, as_json: bool) -> None:
    """List each setting with its value and where that comes from."""
    _print_settings(SCHEMA.values(), in_project, as_json)


@config.command()
@key_argument
@common.project_option("Fail unless the project sets it.")
@json_option
def get(key: str, in_project: bool, as_json: bool) -> None:
    """Print the value of KEY that is in force, or list a section such as `tools`."""
    if members := SCHEMA.section(key):
        _print_settings(members, in_project, as_json)
        return
    setting = SCHEMA.find(key)
    settings = load_settings()
    if key in settings.withheld:
        remark(f"The project's {key} is ignored until you run `omp trust`.")
    if in_project and settings.source(setting) != "project":
        raise OmpError(f"The value of {key} does not come from the project.")
    if as_json:
        common.print_json(settings[setting])
    else:
        common.result(as_text(settings[setting]))


@config.command("set", context_settings={"ignore_unknown_options": True})
@key_argument
@click.argument("value", shell_complete=_complete_value)
@project_option
def set_(key: str, value: str, in_project: bool) -> None:
    """Check VALUE and save it. A list is `a, b` or `[a, b]`; a mapping is `{a: b}`."""
    setting = SCHEMA.find(key)
    settings = load_settings()
    settings.save(setting, setting.convert(value), in_project=in_project)
    source = settings.source(setting)
    if in_project and key in settings.withheld:
        remark("Saved, but ignored until you run `omp trust` in this project.")
    elif source != ("project" if in_project and settings.project.config_dir else "user"):
        remark(f"Saved, but {setting.env if source == 'environment' else 'the project'} overrides it.")


@config.command()
@key_argument
@project_option
def unset(key: str, in_project: bool) -> None:
    """Remove KEY from the file."""
    settings = load_settings()
    if SCHEMA.section(key) or not settings.remove_unknown(key, in_project=in_project):
        settings.save(SCHEMA.find(key), None, in_project=in_project)


@config.command()
@project_option
def edit(in_project: bool) -> None:
    """Open the file in $EDITOR, then check it."""
    file = config_file(find_project() if in_project else None)
    if not file.exists():
        storage.write_private(file, b"# `omp config list` shows every setting.\n")
    click.edit(filename=str(file))
    settings = load_settings()
    _report_problems(settings)
    settings.validate()


@config.command()
@project_option
def path(in_project: bool) -> None:
    """Print the file's path."""
    common.result(str(config_file(find_project() if in_project else None)))


def _print_settings(wanted: Iterable[Setting[Any]], in_project: bool, as_json: bool) -> None:
    settings = load_settings()
    chosen = [s for s in wanted if not in_project or settings.source(s) == "project"]
    if as_json:
        values = {s.key: settings.shown(s) if s.secret and settings[s] else settings[s] for s in chosen}
        common.print_json(secrets.mask_within(values))
    elif chosen:
        sources = {s: "" if settings.source(s) == "default" else f"  ({settings.source(s)})" for s in chosen}
        common.print_table([[s.key, secrets.mask(settings.shown(s)) + sources[s]] for s in chosen])
    _report_problems(settings)


def _report_problems(settings: Settings) -> None:
    for warning in settings.unknown_keys():
        remark(warning)
    if settings.withheld:
        remark(trust.ignored_notice(settings.withheld))
