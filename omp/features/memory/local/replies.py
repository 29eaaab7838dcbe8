"""Reading the model's notes. Small models stray from the form asked for; only the content must be there."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from msgspec import Struct

from omp.features.memory.backend import BadAnswer
from omp.features.memory.scrub import scrub
from omp.features.memory.wording import has_words

RUBBISH = "The model did not answer with the JSON asked for. Try another modelRoles.smol."
MAX_OBJECTS_TRIED = 20
MAX_SKILLS = 20
_STRING_OR_LAST_COMMA = re.compile(r'("(?:[^"\\]|\\.)*+"?)|,(?=\s*+[]}])', re.DOTALL)
_ESCAPE_OR_BACKSLASH = re.compile(r'(\\["\\/bfnrt]|\\u[0-9a-fA-F]{4})|\\')


class Extraction(Struct, frozen=True):
    summary: str
    facts: list[str]
    rules: tuple[str, ...] = ()
    """What the model takes for quotations of the user."""
    outdated: dict[str, str] = {}
    """What holds now, by the id of each known note that the session overrules."""


class Skill(Struct, frozen=True):
    name: str
    description: str
    content: str


class Consolidation(Struct, frozen=True):
    """An empty document, or `None` for the skills, is one that the model left out."""

    summary: str
    handbook: str
    skills: list[Skill] | None


def extraction(answer: str, form: str) -> Extraction:
    fields = _fields(answer, form, "rollout_summary", "raw_memory")
    lines = (" ".join(line.split()) for line in _markdown(fields.get("raw_memory")).split("\n"))
    facts = [_unbulleted(line) for line in lines if has_words(line) and not line.startswith("#")]
    rules = tuple(_unbulleted(line) for line in _markdown(fields.get("rules")).split("\n") if line)
    summary = " ".join(_markdown(fields.get("rollout_summary")).split())
    return Extraction(summary, facts, rules, _outdated(fields.get("outdated")))


def consolidation(answer: str, form: str) -> Consolidation:
    fields = _fields(answer, form, "memory_summary", "memory_md")
    summary = _markdown(fields.get("memory_summary"))
    handbook = _markdown(fields.get("memory_md"))
    if not summary and not handbook:
        raise BadAnswer(RUBBISH)
    return Consolidation(summary, handbook, _skills(fields.get("skills")))


def _fields(answer: str, form: str, *names: str) -> dict[str, Any]:
    """The first object with one of these keys, whatever reasoning, fence or sentence stands around it."""
    before, _, after = answer.partition("</think>")
    is_reasoning = after and (before.lstrip().startswith("<think>") or "{" not in before)
    for fields in _objects(after if is_reasoning else answer):
        values = [fields[name] for name in names if isinstance(fields.get(name), str | list | dict)]
        if values and not any(_is_copied(value, form) for value in values):
            return fields
    raise BadAnswer(RUBBISH)


def _objects(text: str) -> Iterator[dict[str, Any]]:
    decoder = json.JSONDecoder(strict=False)  # allows line breaks within strings
    for opening in list(re.finditer(r'\{\s*+"', text))[:MAX_OBJECTS_TRIED]:
        candidate = _ESCAPE_OR_BACKSLASH.sub(lambda found: found[1] or r"\\", text[opening.start() :])
        candidate = _STRING_OR_LAST_COMMA.sub(lambda found: found[1] or "", candidate)
        with suppress(ValueError, RecursionError):
            yield decoder.raw_decode(candidate)[0]


def _is_copied(value: object, form: str) -> bool:
    """Whether the model gave back what the form says about a key, instead of filling it in."""
    return any(value == line.partition('": ')[2] for line in form.splitlines() if '": ' in line)


def _markdown(value: object) -> str:
    """Asked for bullets or for topics, a model may well give a list or a mapping."""
    match value:
        case str():
            return scrub(value).strip() if has_words(value) else ""
        case list():
            return "\n".join(f"- {_unbulleted(text)}" for text in map(_entry, value) if text)
        case dict():
            sections = ((_markdown(topic), _markdown(body)) for topic, body in value.items())
            return "\n\n".join(f"## {topic}\n{body}" for topic, body in sections if body)
    return ""


def _entry(value: object) -> str:
    if isinstance(value, dict):
        return scrub("; ".join(f"{name}: {text}" for name, text in value.items() if text))
    return _markdown(value)


def _unbulleted(line: str) -> str:
    return line.removeprefix("- ").removeprefix("* ")


def _outdated(listed: object) -> dict[str, str]:
    outdated = {}
    for entry in listed if isinstance(listed, list) else ():
        match entry:
            case {"id": str(name), "now": str(now)} if has_words(now):
                outdated[name.strip("[] ")] = " ".join(scrub(now).split())
    return outdated


def _skills(listed: object) -> list[Skill] | None:
    """Faulty entries are dropped. A list of nothing else is no sign that the skills so far should go."""
    if not isinstance(listed, list):
        return None
    entries = (entry for entry in listed if isinstance(entry, dict))
    skills = [Skill(*(_markdown(entry.get(field)) for field in Skill.__struct_fields__)) for entry in entries]
    usable = [skill for skill in skills if skill.name and skill.content]
    return usable[:MAX_SKILLS] if usable or not listed else None
