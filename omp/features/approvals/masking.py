"""Keeps the project's secrets known, and their mask out of its files."""

import os
import re
from pathlib import Path

from omp.agent.host import Host
from omp.agent.tool import Output, ToolUse
from omp.base import secretfiles, secrets, secretvalues
from omp.base.errors import OmpError
from omp.features.approvals.survey import SecretSurvey

_MASK = r"\[masked-secret\\*\]"  # also as sed wants it


def learn_from(survey: SecretSurvey, use: ToolUse, output: Output) -> None:
    """The result is yet to be logged, and a command may have made a secret file and shown it."""
    if use.access.tier == "exec":
        survey.look_near()
    for name in re.findall(r"\bgit\b.{0,200}?:([\w./-]+)", use.access.command or ""):
        if secretfiles.is_always_secret(name):  # `git show HEAD~1:.env` shows what no file holds now
            secrets.register_found(secretvalues.in_text(output.text, name))
    for path in filter(secretfiles.is_secret, use.access.reads):
        survey.learn(str(path))


def refuse_mask(host: Host, use: ToolUse) -> None:
    """The file tools do this themselves, since they can tell whether a file had the mask before."""
    access = use.access
    if access.tier != "exec" or access.harmless:
        return
    command = access.command or ""
    if not (re.search(_MASK, str(use.call.arguments)) or _copies_masked_output(host, command)):
        return
    from omp.workspace.running.shell.effects import is_read_only

    if not is_read_only(command, access.cwd or host.cwd):
        raise OmpError(
            f"Not run: {secrets.MASK} hides a key from you, and this call could put it in the key's "
            "place. Change only the text around it, or have a command copy it from the original file."
        )


def _copies_masked_output(host: Host, command: str) -> bool:
    """Long output is saved with its keys masked, so it cannot stand in for the file that it came from."""
    if ".log" not in command:
        return False
    folder = host.log.artifacts()
    if folder.name not in command:
        return False
    from omp.workspace.running.shell.parse import parse

    script = parse(command)
    words = [word.text for part in script.parts for word in part.words]
    if not (script.writes or {"cp", "mv", "tee", "install", "dd"}.intersection(words)):
        return False
    saved = (folder / os.path.basename(word) for word in words + [word.text for word in script.reads])
    return any(secrets.MASK.encode() in path.read_bytes() for path in filter(Path.is_file, saved))
