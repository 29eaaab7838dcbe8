"""Settings of the web tools."""

from typing import Literal

from omp.base.settings.setting import Seconds, Setting

FETCH_TIMEOUT = Setting[Seconds]("fetch.timeoutSeconds", 30, "The time limit of one fetch or web search.")
SEARCH_PROVIDER = Setting[Literal["off", "brave", "tavily", "searxng"]](
    "webSearch.provider", "off", "The service behind the `web_search` tool."
)
SEARCH_KEY = Setting[str](
    "webSearch.apiKey", "", "Its key, if BRAVE_API_KEY or TAVILY_API_KEY does not hold it.", secret=True
)
SEARCH_URL = Setting[str](
    "webSearch.url", "", "The address of a SearXNG instance, or of a gateway to the others."
)
