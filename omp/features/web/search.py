"""Web search through Brave, Tavily or SearXNG."""

import html
import os
import re
from typing import Any

import httpx
import msgspec
from msgspec import Struct

from omp.agent.tool import Output
from omp.base import jsonio, secrets
from omp.base.errors import OmpError
from omp.base.settings.layers import Settings
from omp.base.text import count, one_line
from omp.features.web import download
from omp.features.web.settings import SEARCH_KEY, SEARCH_PROVIDER, SEARCH_URL

RESULTS = 8
MAX_QUERY_CHARS = 400  # the most that Brave and Tavily take
ADDRESSES = {"brave": "https://api.search.brave.com", "tavily": "https://api.tavily.com"}
PATHS = {"brave": "/res/v1/web/search", "tavily": "/search", "searxng": "/search"}
SEARXNG_ORDER = r"(?<!\S)(?:!!\S*|[!:]\w\S*|<\d+)(?!\S)"
"""Words that it may take for a redirect, an engine, a language or a timeout. In brackets they are text."""


class _Result(Struct, frozen=True):
    url: str | None = None
    title: str | None = None
    content: str | None = None
    description: str | None = None
    """Brave's name for the excerpt, which it gives as HTML."""


class _Answer(Struct, frozen=True):
    results: list[_Result] = []
    web: "_Answer | None" = None
    """Where Brave keeps them."""
    unresponsive_engines: list[Any] = []


async def search(settings: Settings, query: str, recency: str | None) -> Output:
    provider = settings[SEARCH_PROVIDER]
    query = query.strip()
    if not 0 < len(query) <= MAX_QUERY_CHARS:
        raise OmpError(f"A query has from 1 to {MAX_QUERY_CHARS} characters.")
    if download.holds_secret(query):
        raise OmpError("Not sent: the query contains a secret key.")
    url = _endpoint(settings)
    async with download.connection(settings, url) as client:
        client.headers["Accept"] = "application/json"
        async with client.stream(url=url, **_request(settings, query, recency)) as response:
            body = await download.body_of(response)
    if not response.is_success:
        raise OmpError(
            f"{provider} answered HTTP {response.status_code}. {_advice(provider, response, body)}"
        )
    try:
        answer = msgspec.convert(jsonio.loads(body), _Answer)
    except msgspec.DecodeError:
        raise OmpError(f"{url} did not answer with search results. Check {SEARCH_URL.key}.") from None
    results = [result for result in (answer.web or answer).results if result.url][:RESULTS]
    if not results and answer.unresponsive_engines:
        raise OmpError(
            f"No results; engines failed: {one_line(jsonio.dumps(answer.unresponsive_engines), 300)}"
        )
    listing = "\n\n".join(f"{number}. {_entry(result)}" for number, result in enumerate(results, 1))
    return Output(listing or "No results.", count(len(results), "result"))


def _endpoint(settings: Settings) -> httpx.URL:
    provider = settings[SEARCH_PROVIDER]
    address = settings[SEARCH_URL] or ADDRESSES.get(provider)
    if not address:
        raise OmpError(f"{provider} needs the address of an instance. The user can set {SEARCH_URL.key}.")
    return download.parse_url(address.rstrip("/").removesuffix(PATHS[provider]) + PATHS[provider])


def _request(settings: Settings, query: str, recency: str | None) -> dict[str, Any]:
    provider = settings[SEARCH_PROVIDER]
    period = {"time_range": recency} if recency else {}
    if provider == "searxng":
        plain = re.sub(SEARXNG_ORDER, r"(\g<0>)", query)
        return {"method": "GET", "params": {"q": plain, "format": "json", **period}}
    if provider == "tavily":
        headers = {"Authorization": f"Bearer {_key(settings)}"}
        return {
            "method": "POST",
            "headers": headers,
            "json": {"query": query, "max_results": RESULTS, **period},
        }
    parameters = {"q": query, "count": RESULTS}
    if recency:
        parameters["freshness"] = f"p{recency[0]}"
    return {"method": "GET", "headers": {"X-Subscription-Token": _key(settings)}, "params": parameters}


def _key(settings: Settings) -> str:
    variable = f"{settings[SEARCH_PROVIDER].upper()}_API_KEY"
    source = settings[SEARCH_KEY] or variable
    key = os.environ.get(source, "" if source == variable else source).strip()
    if not (key and key.isascii() and key.isprintable()):
        raise OmpError(
            f"Web search has no valid key. The user can export {variable} or set {SEARCH_KEY.key}."
        )
    secrets.register(key)
    return key


def _advice(provider: str, response: httpx.Response, body: bytes) -> str:
    if provider == "searxng" and response.status_code == 403:
        return "The instance must list `json` under search.formats in its settings.yml."
    if response.status_code in (401, 403):
        return f"The user should check {SEARCH_KEY.key}."
    if response.status_code == 429:
        return "Its rate limit is reached; try again later."
    return one_line(secrets.mask(response.headers.get("location") or body.decode(errors="replace")), 300)


def _entry(result: _Result) -> str:
    excerpt = result.content or html.unescape(re.sub(r"</?strong>", "", result.description or ""))
    lines = (one_line(result.title or "", 200), one_line(result.url or "", 2000), one_line(excerpt, 600))
    return "\n".join(filter(None, lines))
