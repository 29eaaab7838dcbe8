"""`omp models login openrouter` at a terminal."""

import asyncio
import os
import sys
import threading
import webbrowser

import click
from prompt_toolkit import PromptSession
from prompt_toolkit.output import create_output

from omp.cli.common import remark
from omp.llm.auth import openrouter
from omp.llm.providers import Provider


def get_key(provider: Provider) -> str:
    try:
        return asyncio.run(_get_key(openrouter.Login(provider)))
    except EOFError:
        raise click.Abort from None


async def _get_key(login: openrouter.Login) -> str:
    if not _has_browser():
        remark(f"Open this in a browser on any machine, and approve:\n{login.page(None)}")
        return await login.key(await _pasted("The code that it shows, or an API key: "))
    async with openrouter.callback() as (address, visited):
        page = login.page(address)
        remark(f"Approve omp in your browser. If none opens, go to\n{page}")
        threading.Thread(target=webbrowser.open, args=[page], daemon=True).start()  # it may not return
        pasting = asyncio.ensure_future(_pasted("Or paste the address that it ends at, or an API key: "))
        await asyncio.wait([visited, pasting], return_when=asyncio.FIRST_COMPLETED)
        pasting.cancel()
        await asyncio.wait([pasting])  # which gives the terminal back
    return await login.key(visited.result() if visited.done() else pasting.result())


async def _pasted(question: str) -> str:
    session = PromptSession[str](output=create_output(sys.stderr), interrupt_exception=EOFError)
    while not (answer := (await session.prompt_async(question, is_password=True)).strip()):
        pass
    return answer


def _has_browser() -> bool:
    """Over SSH, a browser cannot reach this machine's loopback. With no display, a text one would start."""
    if os.environ.get("BROWSER"):
        return True
    has_display = sys.platform == "darwin" or os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY")
    return bool(has_display) and not os.environ.get("SSH_CONNECTION")
