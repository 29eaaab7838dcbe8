"""`fetch` and `web_search`, against servers on loopback."""

import gzip
import json
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

import pytest

from omp.features.web.readable import to_markdown
from tests.support.scripted_model import call, say

PAGE = """<!doctype html><meta charset="windows-1252"><title>Café API</title><style>p{}</style>
<nav><a href="/">Home</a></nav><script>track()</script>
<main><h1>Brewing<a href="#b">¶</a></h1><p>See <a href="../more?x=1">snake_case</a>.
<pre><code class="language-py">if a &lt; b:\n    go()</code></pre></main><footer>Legal</footer>"""


class Site(ThreadingHTTPServer):
    """`pages` maps a path to its status, headers and body. A body of None never ends."""

    daemon_threads = True

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.pages, self.requests, self.closing = {}, [], threading.Event()
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()

    def serve(self, path, body=b"", kind="text/plain", status=200, **headers):
        self.pages[path] = (status, {"Content-Type": kind, **headers}, body)
        return call("fetch", url=self.url + path)

    def handle_error(self, request, client_address):
        """Clients hang up on purpose."""

    def __exit__(self, *_):
        self.closing.set()
        self.shutdown()
        self.server_close()


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        url = urlsplit(self.path)
        sent = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.requests.append((self.headers, json.loads(sent) if sent else dict(parse_qsl(url.query))))
        status, headers, body = self.server.pages[url.path]
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name.replace("_", "-"), value)
        self.end_headers()
        while body is None and not self.server.closing.wait(0.05):
            self.wfile.write(b"drip")
        self.wfile.write(body)

    do_POST = do_GET

    def log_message(self, *_):
        pass


@pytest.fixture
def site():
    with Site() as server:
        yield server


@pytest.fixture
def other_site():
    with Site() as server:
        yield server


def test_a_page_becomes_markdown_and_other_content_stays_as_it_is(user, site):
    site.serve("/docs/v1/brew", PAGE.encode("cp1252"), "text/html")
    page, raw, data, pdf = user.use_tools(
        site.serve("/old", status=301, Location="/docs/v1/brew"),
        call("fetch", url=f"{site.url}/docs/v1/brew", raw=True),
        site.serve("/data", '{"<b>": "é"}'.encode("latin-1"), "application/json; charset=latin-1"),
        site.serve("/paper", b"%PDF-1.7 ...", "application/pdf"),
    )
    assert page == (
        f"URL: {site.url}/docs/v1/brew\n\nTitle: Café API\n\n# Brewing\n\n"
        f"See [snake_case]({site.url}/docs/more?x=1).\n\n```py\nif a < b:\n    go()\n```"
    )
    assert "<script>track()" in raw and data.endswith('{"<b>": "é"}')
    with open(re.search(r"saved as (\S+\.pdf)", pdf)[1], "rb") as file:
        assert file.read() == b"%PDF-1.7 ..."
    assert not {"fetch", "web_search"} & set(user.model.requests[0].tool_names)


def test_a_page_of_unclosed_tags_keeps_its_text():
    assert to_markdown(b"<font>word " * 3000, "http://127.0.0.1/").split() == ["word"] * 3000


def test_end_tags_may_be_left_out():
    page = b"<ul><li>a<li>b</ul><table><tr><th>h<th>i<tr><td>1<td>2</table>"
    assert to_markdown(page, "http://127.0.0.1/") == "- a\n- b\n\n| h | i |\n| --- | --- |\n| 1 | 2 |"


def test_plan_mode_may_fetch(user, site):
    user.chat(
        site.serve("/a", b"Found"), say("Done."), flags=["--plan", "--approval-mode", "yolo"], code=None
    )
    assert user.model.requests[1].results[0].endswith("Found")


def test_fetch_asks_once_for_each_host_and_again_when_a_redirect_leaves_it(user, site, other_site):
    moved = site.serve("/moved", status=302, Location=f"{other_site.url}/new")
    user.model.play([site.serve("/a", b"A"), moved, other_site.serve("/new", b"New"), say("Finished.")])
    terminal = user.repl()
    terminal.enter("Go.")
    terminal.wait_for(f"`fetch 127.0.0.1:{site.server_port}`")
    assert not site.requests
    terminal.enter("y")
    terminal.wait_for(f"`fetch 127.0.0.1:{other_site.server_port}`")
    terminal.enter("n")
    terminal.wait_idle("Finished.")
    _, redirect, refusal = user.model.requests[-1].results
    assert f"{other_site.url}/new" in redirect and "refused" in refusal
    assert (len(site.requests), len(other_site.requests)) == (2, 0)


def test_without_a_terminal_fetch_is_denied(user, site):
    assert "Denied" in user.use_tools(site.serve("/a"), mode="write")[0]
    assert not site.requests


def test_limits_and_failures_are_put_into_words(user, site):
    with Site() as gone:
        pass
    cases = {
        "larger than the limit": site.serve("/large", Content_Length=str(1 << 40)),
        "limit of 10 MB": site.serve("/bomb", gzip.compress(bytes(30 << 20), 1), Content_Encoding="gzip"),
        "not asked for": site.serve(
            "/nested", gzip.compress(gzip.compress(b"x")), Content_Encoding="gzip, gzip"
        ),
        "10 redirects": site.serve("/loop", status=302, Location="/loop"),
        "HTTP 404": site.serve("/missing", b"No such page", status=404),
        "not an http or https URL": site.serve("/file", status=302, Location=f"file://{user.home}"),
        "`ftp://127.0.0.1/` is not": call("fetch", url="ftp://127.0.0.1/"),
        "user name or password": call("fetch", url=site.url.replace("//", "//me:pw@")),
        "contains a secret": call("fetch", url=f"{site.url}/?k=hunter2%2Dhunter2"),
        "Cannot get an answer": call("fetch", url=gone.url),
    }
    results = user.use_tools(*cases.values(), env={"MY_TOKEN": "hunter2-hunter2"})
    assert [expected for expected, result in zip(cases, results, strict=True) if expected not in result] == []


def test_a_page_that_never_ends_meets_the_deadline(user, site):
    user.configure({"fetch": {"timeoutSeconds": 0.3}})
    assert "after 0.3 s" in user.use_tools(site.serve("/slow", None))[0]


FOUND = {"title": "Tea", "url": "https://tea.example/"}


@pytest.mark.parametrize(
    ("provider", "path", "answer", "parameters", "header"),
    [
        (
            "brave",
            "/res/v1/web/search",
            {"web": {"results": [FOUND | {"description": "<strong>Hot</strong> &amp; wet"}]}},
            {"q": "tea & a=b", "count": "8", "freshness": "pw"},
            ("X-Subscription-Token", "key-for-brave"),
        ),
        (
            "tavily",
            "/search",
            {"results": [FOUND | {"content": "Hot & wet"}]},
            {"query": "tea & a=b", "max_results": 8, "time_range": "week"},
            ("Authorization", "Bearer key-for-tavily"),
        ),
        (
            "searxng",
            "/search",
            {"results": [FOUND | {"content": "Hot & wet"}], "unresponsive_engines": [["bing", "timeout"]]},
            {"q": "tea & a=b", "format": "json", "time_range": "week"},
            ("Authorization", None),
        ),
    ],
)
def test_web_search(user, site, provider, path, answer, parameters, header):
    site.serve(path, json.dumps(answer).encode(), "application/json")
    user.configure({"webSearch": {"provider": provider, "url": site.url}})
    keys = {"BRAVE_API_KEY": "key-for-brave", "TAVILY_API_KEY": "key-for-tavily"}
    results = user.use_tools(call("web_search", query="tea & a=b", recency="week"), mode="write", env=keys)
    assert results == ["1. Tea\nhttps://tea.example/\nHot & wet"]
    [(headers, sent)] = site.requests
    assert (sent, headers[header[0]]) == (parameters, header[1])


@pytest.mark.parametrize(
    ("provider", "status", "expected"),
    [
        ("off", 200, "There is no tool"),
        ("tavily", 200, "export TAVILY_API_KEY"),
        ("searxng", 403, "search.formats"),
        ("searxng", 200, "did not answer with search results"),
    ],
)
def test_web_search_says_what_is_missing(user, site, provider, status, expected):
    site.serve("/search", b"<html>", "text/html", status)
    user.configure({"webSearch": {"provider": provider, "url": site.url}})
    assert expected in user.use_tools(call("web_search", query="tea"))[0]


def test_searxng_gets_every_character_of_a_query_and_no_order(user, site):
    site.serve("/search", b'{"results": []}', "application/json")
    user.configure({"webSearch": {"provider": "searxng", "url": site.url}})
    code = "a != b << c ::before std::cout <div> <= := !"
    user.use_tools(call("web_search", query=f"{code} !important :has <3 !!g !!"))
    assert site.requests[0][1]["q"] == f"{code} (!important) (:has) (<3) (!!g) (!!)"
