"""A server's prompts as slash commands."""

import re
from collections.abc import Iterator
from functools import partial

from omp.agent.command import Command, Prompt
from omp.agent.host import Host
from omp.base.errors import OmpError
from omp.base.text import clean, one_line
from omp.features.mcp import content
from omp.features.mcp.catalog import PromptInfo
from omp.features.mcp.pool import Pool
from omp.features.mcp.server import Server
from omp.llm.messages import Image


def prompt_commands(pool: Pool, host: Host) -> Iterator[Command]:
    for server in pool.servers.values():
        for prompt in server.catalog.prompts if server.catalog else ():
            name = ":".join(re.sub(r"[^\w.-]+", "-", part) for part in (server.name, prompt.name))
            run = partial(_run, server, prompt, host)
            yield Command(name, one_line(prompt.description) or "An MCP prompt", run, _usage(prompt))


def arguments_for(prompt: PromptInfo, line: str) -> dict[str, str]:
    """Words of the form `name=value`, and the others in order. The last argument takes all that remain."""
    named = {}
    loose = []
    for word in re.findall(r'(?:[^\s"]|"[^"]*"|")+', line):
        name, is_named, value = word.partition("=")
        if is_named and name in prompt.arguments:
            named[name] = _unquoted(value)
        else:
            loose.append(word)
    open_names = [name for name in prompt.arguments if name not in named]
    if loose and open_names:
        last = len(open_names) - 1
        values = [*loose[:last], " ".join(loose[last:])]
        named |= {name: _unquoted(value) for name, value in zip(open_names, values, strict=False) if value}
    if missing := [name for name, required in prompt.arguments.items() if required and name not in named]:
        raise OmpError(f"This prompt needs {', '.join(missing)}. Its arguments are: {_usage(prompt)}")
    return named


async def _run(server: Server, prompt: PromptInfo, host: Host, line: str) -> Prompt:
    arguments = arguments_for(prompt, line)
    messages = await server.request(lambda to: to.get_prompt(prompt.name, arguments))
    texts: list[str] = []
    images: list[Image] = []
    for message in messages:
        text, shown = content.of_blocks([message.get("content")], host)
        texts.append(f"<assistant>\n{text}\n</assistant>" if message.get("role") == "assistant" else text)
        images += shown
    return Prompt(clean("\n\n".join(filter(None, texts))) or "(an empty prompt)", tuple(images))


def _usage(prompt: PromptInfo) -> str:
    return " ".join(name if required else f"[{name}]" for name, required in prompt.arguments.items())


def _unquoted(value: str) -> str:
    return value[1:-1] if re.fullmatch(r'"[^"]*"', value) else value
