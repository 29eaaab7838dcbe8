"""What `/usage` and `/debug sse` show."""

import re
import textwrap

from omp.agent.host import Host
from omp.agent.log.entries import ModelUsage
from omp.agent.log.usage import summed, totals
from omp.base.errors import OmpError
from omp.base.text import columns, compact_number, count, cut_off
from omp.llm.messages import View
from omp.llm.sse import Wiretap

WIDTH = 60
SHOWN_FRAMES = 20
SHOWN_LINE_CHARS = 2000


def usage_report(host: Host) -> View:
    by_model = totals(host.log.entries)
    if not by_model:
        return View(body="No requests yet.")
    priced = {model.selector for model in (host.model, *host.client.catalog.models) if model.price}
    rows = [["requests", "input", "cached", "hits", "output", "cost"]]
    for name, total in by_model.items():
        rows.append(_row(total, priced=name in priced or total.usage.cost.total > 0))
    names = list(by_model)
    if len(by_model) > 1:
        names.append("total")
        rows.append(_row(summed(by_model.values()), priced=True))
    # A model's name may be as long as its figures, so it has a line of its own.
    head, *figures = (f"  {line}" for line in columns(rows).split("\n"))
    lines = [head]
    for name, line in zip(names, figures, strict=True):
        lines += [*textwrap.wrap(name, WIDTH), line]
    aside: dict[str, list[ModelUsage]] = {}
    for entry in host.log.entries:
        if isinstance(entry, ModelUsage) and entry.purpose != "total":
            aside.setdefault(entry.purpose, []).append(entry)
    if aside:
        lines += ["Of that:", *(_share(purpose, summed(charges)) for purpose, charges in aside.items())]
    if (budget := host.client.budget).limit is not None:
        lines.append(f"${budget.spent:.4f} of --max-cost {budget.limit:g} is spent.")
    return View(body="\n".join(lines))


def _row(total: ModelUsage, *, priced: bool) -> list[str]:
    usage = total.usage
    fresh = usage.input + usage.cache_write
    return [
        f"{total.requests:,}",
        _tokens(fresh),
        _tokens(usage.cache_read),
        f"{usage.cache_read / (fresh + usage.cache_read or 1):.0%}",
        _tokens(usage.output),
        f"${usage.cost.total:.4f}" if priced else "unknown",
    ]


def _share(purpose: str, total: ModelUsage) -> str:
    requests = count(total.requests, "request")
    return (
        f"  {purpose}: {requests}, {_tokens(total.usage.total_tokens)} tokens, ${total.usage.cost.total:.4f}"
    )


def _tokens(number: int) -> str:
    return f"{number:,}" if number < 1_000_000 else compact_number(number)


def frames_report(wiretap: Wiretap, arguments: str) -> View:
    asked = re.fullmatch(r"(?:sse\s*([1-9]\d{0,5})?)?", arguments.strip())
    if asked is None:
        raise OmpError("Use /debug sse, or /debug sse COUNT.")
    frames = wiretap.latest()[-int(asked[1] or SHOWN_FRAMES) :]
    lines = (line for frame in frames for line in frame.raw)
    body = "\n".join(cut_off(line, SHOWN_LINE_CHARS) for line in lines)
    return View(f"The latest {count(len(frames), 'frame')}", body) if frames else View(body="No frames yet.")
