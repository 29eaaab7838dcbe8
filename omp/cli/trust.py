"""`omp trust`"""

import click

from omp.api.settings import load_settings
from omp.base import paths
from omp.base.project import Project, find_project
from omp.base.wording import listed
from omp.cli.common import remark
from omp.workspace import authorship
from omp.workspace import trust as store


@click.command()
@click.option("--revoke", is_flag=True, help="Take trust away again.")
def trust(revoke: bool) -> None:
    """Trust this project's configuration.

    Its files may then run code and set endpoints, keys and approvals. Trust lapses when one of them changes.
    """
    project = find_project()
    store.set_trusted(project, not revoke)
    if revoke:
        remark(f"{project.root} is no longer trusted.")
        return
    authorship.vouch(project)
    if files := _guarded_names(project):
        remark(f"{project.root} is trusted, with {files} as it is now.")
    else:
        remark(f"{project.root} is trusted.")


def offer_trust() -> None:
    """Before a chat, ask about a project that wants more than it gets without trust."""
    if not store.guarded_files(find_project()):
        return
    settings = load_settings()
    if names := store.ignored_names(settings.project, settings.withheld):
        remark(
            f"This project brings configuration that can run code or redirect your keys: {', '.join(names)}"
        )
        remark(f"You can read it in {_guarded_names(settings.project)}. omp works without it too.")
        if click.confirm("Trust it?", err=True):
            store.set_trusted(settings.project, True)


def _guarded_names(project: Project) -> str:
    return listed(
        [paths.display(path, project.root) for path in store.guarded_files(project)], store.MAX_NAMED
    )
