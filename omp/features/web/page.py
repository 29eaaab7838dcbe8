"""Following a URL to its content, and making that readable."""

import mimetypes
import os
import sys
from pathlib import Path

import httpx

from omp.agent.host import Host
from omp.agent.tool import Output
from omp.base import process, storage
from omp.base.errors import OmpError
from omp.base.ids import short_id
from omp.base.text import compact_number
from omp.features.web import download

MAX_REDIRECTS = 10
MAX_ERROR_CHARS = 1000
ACCEPT = "text/markdown, text/html;q=0.9, text/plain;q=0.8, */*;q=0.5"
HTML_TYPES = ("text/html", "application/xhtml+xml")


async def fetch(host: Host, url: httpx.URL, *, raw: bool) -> Output:
    if download.holds_secret(str(url)):
        raise OmpError("Not fetched: the URL contains a secret key.")
    headers = {"Accept": "*/*" if raw else ACCEPT}
    async with download.connection(host.settings, url) as client:
        for _ in range(MAX_REDIRECTS + 1):
            async with client.stream("GET", url, headers=headers) as response:
                if response.next_request is None:
                    return await _output(host, response, raw)
                target = download.parse_url(str(response.next_request.url))
            if download.site_of(target) != download.site_of(url):
                text = f"This redirects to another host. To follow it, fetch {target}"
                return Output(text, f"redirects to {download.site_of(target)}")
            url = target
    raise OmpError(f"Gave up after {MAX_REDIRECTS} redirects.")


async def _output(host: Host, response: httpx.Response, raw: bool) -> Output:
    body = await download.body_of(response)
    kind = response.headers.get("content-type", "").partition(";")[0].strip().lower()
    if not kind.startswith("text/") and (b"\0" in body[:8000] or body.startswith(b"%PDF-")):
        text = _saved(host, body, kind)
    elif kind in HTML_TYPES and not raw:
        text = await _markdown(body, response)
    else:
        text = body.decode(response.encoding or "utf-8", "replace")
    if not response.is_success:
        status = f"HTTP {response.status_code}"
        return Output(
            f"{status} from {response.url}\n\n{text[:MAX_ERROR_CHARS]}".strip(), status, is_error=True
        )
    text = (
        text.strip("\n\ufeff") or "(The page has no text. It may need JavaScript, which fetch does not run.)"
    )
    return Output(f"URL: {response.url}\n\n{text}", f"{compact_number(len(text))} characters")


def _saved(host: Host, body: bytes, kind: str) -> str:
    suffix = ".pdf" if body.startswith(b"%PDF-") else mimetypes.guess_extension(kind) or ".bin"
    path = host.log.artifacts() / f"download-{short_id()}{suffix}"
    storage.write_private(path, body)
    return f"This is {kind or 'binary data'}, saved as {path}. The read tool opens PDFs and images."


async def _markdown(body: bytes, response: httpx.Response) -> str:
    """In a process of its own, which the deadline or an interrupt can stop however odd the page is."""
    script = Path(__file__).with_name("readable.py")
    argv = [sys.executable, "-P", str(script), str(response.url), response.charset_encoding or ""]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}  # which has no project folder
    finished = await process.run(argv, script.parent, env=environment, stdin=body)
    if finished.code:
        raise OmpError("This page cannot be turned into Markdown. Fetch it with `raw`.")
    return finished.stdout.decode()
