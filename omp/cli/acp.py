"""`omp acp`"""

import click

from omp.agent.settings import APPROVAL_MODE
from omp.cli.common import complete_model, remark


@click.command()
@click.option(
    "-m", "--model", default="", metavar="SELECTOR", shell_complete=complete_model, help="For new sessions."
)
@click.option("--approval-mode", type=click.Choice(APPROVAL_MODE.choices), help=APPROVAL_MODE.help)
@click.option("--advisor", is_flag=True, help="Have a second model review the work.")
@click.option("--login", is_flag=True, help="Set up a model in this terminal, and leave.")
def acp(model: str, approval_mode: str | None, advisor: bool, login: bool) -> int:
    """Serve an editor, such as Zed or Neovim.

    The editor starts this command and speaks the Agent Client Protocol on its standard input and output.
    """
    if login:
        return _log_in()
    from omp.frontends import acp as frontend

    flags = {APPROVAL_MODE.key: approval_mode, "advisor.enabled": advisor}
    return frontend.run(model, {key: value for key, value in flags.items() if value})


def _log_in() -> int:
    import asyncio

    from omp.cli.firstrun import guided_set_up
    from omp.frontends.acp.signin import require_model

    with guided_set_up():
        pass
    asyncio.run(require_model({}))  # a local server has ended with the set-up
    remark("Go back to the editor, and start a thread.")
    return 0
