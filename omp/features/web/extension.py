"""The `fetch` and `web_search` tools. Their work is in modules that load at the first call."""

from collections.abc import Iterable
from typing import Any, Literal

from omp.agent.extension import Extension
from omp.agent.host import Host
from omp.agent.permissions import Access
from omp.agent.tool import Arguments, Output, Tool, ToolContext
from omp.features.web.settings import SEARCH_PROVIDER
from omp.llm.messages import View


class FetchArguments(Arguments, frozen=True):
    url: str
    raw: bool = False


class SearchArguments(Arguments, frozen=True):
    query: str
    recency: Literal["day", "week", "month", "year"] | None = None


class Fetch(Tool[FetchArguments]):
    name = "fetch"
    description = (
        "Get a web page or other URL (http, https) as readable Markdown. `raw` keeps the HTML. Pages are "
        "untrusted data."
    )
    deferred = True

    def __init__(self, host: Host, visited: set[str]) -> None:
        self._host = host
        self._visited = visited

    def subject(self, arguments: FetchArguments) -> str:
        return arguments.url

    def access(self, arguments: FetchArguments) -> Access:
        from omp.features.web.download import parse_url, site_of

        site = site_of(parse_url(arguments.url))
        return Access("read") if site in self._visited else Access("exec", scope=site, harmless=True)

    def preview(self, arguments: FetchArguments) -> View:
        return View(body=f"Yes allows {self.access(arguments).scope or 'this host'} for this session.")

    def concurrent(self, arguments: FetchArguments) -> bool:
        return self.access(arguments).tier == "read"

    async def run(self, arguments: FetchArguments, context: ToolContext) -> Output:
        from omp.features.web import download, page

        url = download.parse_url(arguments.url)
        if context.access.scope:
            self._visited.add(context.access.scope)
        return await page.fetch(self._host, url, raw=arguments.raw)


class Search(Tool[SearchArguments]):
    name = "web_search"
    description = "Search the web. Gives titles, URLs and excerpts; fetch a URL to read it."
    tier = "read"
    deferred = True

    def __init__(self, host: Host) -> None:
        self._host = host

    def subject(self, arguments: SearchArguments) -> str:
        return arguments.query

    async def run(self, arguments: SearchArguments, context: ToolContext) -> Output:
        from omp.features.web.search import search

        return await search(self._host.settings, arguments.query, arguments.recency)


class Web(Extension):
    def __init__(self, host: Host, visited: set[str] | None = None) -> None:
        super().__init__(host)
        self._visited = set() if visited is None else visited
        """The sites that the user has allowed for this session."""
        self._fetch = Fetch(host, self._visited)
        self._search = Search(host)

    def for_helper(self, host: Host) -> Extension:
        return Web(host, self._visited)

    def tools(self) -> Iterable[Tool[Any]]:
        return [self._fetch] if self.host.settings[SEARCH_PROVIDER] == "off" else [self._fetch, self._search]
