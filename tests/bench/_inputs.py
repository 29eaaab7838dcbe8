"""Inputs that nobody wrote for omp: the source and the documentation of this Python's standard library."""

import json
import os
import re
import shutil
import sysconfig
from datetime import datetime, timedelta
from functools import cache
from itertools import cycle, islice
from pathlib import Path
from pydoc_data.topics import topics

from omp.agent.log.log import Log
from omp.llm.messages import AssistantMessage, Text, ToolCall, ToolResult, Usage, UserMessage
from tests.support.scripted_model import MODEL, say
from tests.support.user import User

LEFT_OUT = {"site-packages", "dist-packages", "test", "tests", "idlelib", "encodings", "pydoc_data"}
QUESTION = "How does the parser report an invalid option?"


@cache
def _library():
    root = Path(sysconfig.get_path("stdlib"))
    folders = [each for each in sorted(root.iterdir()) if each.is_dir() and each.name not in LEFT_OUT]
    paths = sorted(root.glob("*.py")) + [path for each in folders for path in sorted(each.rglob("*.py"))]
    texts = ((str(path.relative_to(root)), path.read_text(errors="replace")) for path in paths)
    return [(name, text) for name, text in texts if len(text) > 2000 and "```" not in text]


def take(number, items):
    """So many of the items, from the start again if there are too few."""
    return list(islice(cycle(items), number))


def modules(number):
    """Names and texts."""
    size = len(_library())
    return [(f"lib{n // size}/{name}", text) for n, (name, text) in enumerate(take(number, _library()))]


def code(lines):
    return "".join(take(lines, (line for _, text in _library() for line in text.splitlines(keepends=True))))


def paragraphs(number):
    """From the language reference, with its emphasis, lists and examples."""
    return take(number, (part for text in topics.values() for part in text.split("\n\n") if part.strip()))


def table(rows):
    cells = (
        f"| `{name}` | **{len(text):,}** | {' '.join(text[:200].replace('|', '').split()[:8])} |\n"
        for name, text in modules(rows)
    )
    return "| Module | Size | Begins |\n|---|--:|---|\n" + "".join(cells)


def deltas(text):
    return [text[start : start + 12] for start in range(0, len(text), 12)]


def fresh_users(user, parts):
    """Each part of a topic that `-k` leaves, with a user of its own."""
    for part in parts:
        if re.search(os.environ.get("OMP_BENCH_PARTS", ""), part.__name__):
            person, user.model.respond = User(user.root / part.__name__, user.model), None
            try:
                yield part, person
            finally:
                person.leave()
                shutil.rmtree(person.root)


def write_project(user, files):
    """Commit so many modules, and return their names."""
    for name, text in modules(files):
        user.write(name, text)
    user.git("add", ".")
    user.git("commit", "-qm", "Add the library")
    return [name for name, _ in modules(files)]


def write_memories(user, number):
    """Turn memory on, and return a file to import: pieces of modules, each module a conversation."""
    user.configure({"memory": {"backend": "local"}})
    pieces = ((name, part) for name, text in _library() for part in text.split("\n\n") if len(part) > 60)
    items = (
        {"text": part, "source": name, "timestamp": str(datetime(2025, 1, 1) + timedelta(minutes=serial))}
        for serial, (name, part) in enumerate(take(number, pieces))
    )
    return user.write(user.root / "memories.jsonl", "".join(json.dumps(item) + "\n" for item in items))


def write_session(user, prompts):
    """Return the file of a session in which each prompt leads to a read and an answer, about 10 KB in all."""

    def reply(block, stop_reason):
        return AssistantMessage((block,), "openai-completions", "local", MODEL, Usage(), stop_reason)

    user.chat(say("Hello."))
    log = Log.resume(path := user.sessions()[-1])
    prose = iter(paragraphs(prompts * 4))
    for serial, (name, text) in enumerate(modules(prompts)):
        lines = text.split("\n")[:200]
        numbered = "\n".join(f"{number}\t{line}" for number, line in enumerate(lines, 1))
        details = {"title": f"read {name}", "outcome": f"{len(lines)} lines"}
        answer = "\n\n".join([f"## {name}", *islice(prose, 4), "\n".join(["```python", *lines[-20:], "```"])])
        log.append(UserMessage((Text(f"Explain {name}."),)))
        log.append(reply(ToolCall(f"call_{serial}", "read", {"path": name, "limit": 200}), "toolUse"))
        log.append(ToolResult(f"call_{serial}", "read", (Text(numbered),), False, details))
        log.append(reply(Text(answer), "stop"))
    log.close()
    return path
