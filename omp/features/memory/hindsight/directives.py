"""Rules, which the server keeps as directives."""

import re
from contextlib import suppress

from msgspec import DecodeError, Struct
from msgspec.json import decode

from omp.base import jsonio
from omp.features.memory.hindsight.api import Api, Missing
from omp.features.memory.hindsight.place import GLOBAL, Place
from omp.features.memory.item import BY_USER, Item, Scope, is_timestamp
from omp.features.memory.scrub import scrub
from omp.features.memory.traces import Trace

_NAME = r"omp rule ([0-9a-f]{12})(?: by (.+))?"
_TRACES = "omp forgotten"


class _Directive(Struct, frozen=True):
    id: str
    name: str
    content: str
    tags: list[str] = []
    created_at: str | None = None


async def create(api: Api, bank: str, rule: Item, tags: list[str]) -> None:
    """Sending one twice stores it once."""
    if not await _named(api, Place(bank, tags[0]), rule.id):
        await api.call(dict, "PUT", bank, body={})  # unlike a retain, a directive does not create its bank
        name = f"omp rule {rule.id} by {rule.author}" if rule.author else f"omp rule {rule.id}"
        await api.call(
            dict, "POST", bank, "directives", body={"name": name, "content": rule.text, "tags": tags}
        )


async def remove(api: Api, place: Place, name: str | None) -> None:
    """One rule, or with `None` all."""
    for directive in await _named(api, place, name):
        with suppress(Missing):
            await api.call(dict, "DELETE", place.bank, "directives", directive.id)


async def rewrite(api: Api, place: Place, old: Item, new: Item) -> bool:
    """The id changes with the text, so that sessions notice."""
    found = await _named(api, place, old.id)
    for directive in found:
        body = {"name": directive.name.replace(old.id, new.id), "content": new.text}
        await api.call(dict, "PATCH", place.bank, "directives", directive.id, body=body)
    return bool(found)


async def fetch(api: Api, place: Place) -> list[Item]:
    rules = []
    for directive in await _named(api, place, None):
        name, author = re.findall(_NAME, directive.name)[0]
        created = directive.created_at if is_timestamp(directive.created_at or "") else ""
        scope: Scope = "global" if place.tag.startswith(GLOBAL) else "project"
        rules.append(
            Item(scrub(directive.content), BY_USER, created or "", name, "rule", scope, author=author)
        )
    return sorted(rules, key=lambda rule: rule.time)


async def leave_traces(api: Api, place: Place, traces: list[Trace]) -> None:
    """Another machine may resend the conversation. An inactive directive is a record that no model reads."""
    body = {"name": _TRACES, "content": jsonio.dumps(traces), "is_active": False, "tags": [place.tag]}
    await api.call(dict, "PUT", place.bank, body={})
    await api.call(dict, "POST", place.bank, "directives", body=body)


async def fetch_traces(api: Api, place: Place) -> list[Trace]:
    traces = []
    async for each in api.pages(_Directive, place.bank, "directives", tags=place.tag, active_only="false"):
        if each.name == _TRACES and place.tag in each.tags:
            with suppress(DecodeError):
                traces += [
                    trace for trace in decode(each.content, type=list[Trace]) if is_timestamp(trace.time)
                ]
    return traces


async def _named(api: Api, place: Place, name: str | None) -> list[_Directive]:
    """Other clients' directives are meant for `reflect`, and are no rules."""
    found = []
    async for directive in api.pages(_Directive, place.bank, "directives", tags=place.tag):
        ours = re.fullmatch(_NAME, directive.name)
        if ours and place.tag in directive.tags and name in (None, ours[1]):
            found.append(directive)
    return found
