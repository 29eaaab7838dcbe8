"""A program: HTML on stdin, its main content as Markdown on stdout. Arguments: the URL and any charset."""

import sys
from contextlib import suppress
from urllib.parse import urljoin

import turbohtml
from turbohtml import Markdown

CLUTTER = "head, script, style, template, svg, iframe, nav, dialog, select, [role=navigation]"
PERMALINK_MARKS = ("¶", "#", "§")
STYLE = Markdown(
    escaping=Markdown.Escaping(mode="none", asterisks=False, underscores=False),
    tables=Markdown.Tables(cell_blocks="text"),
)


def to_markdown(html: bytes, url: str, charset: str = "") -> str:
    try:
        page = turbohtml.parse(html, encoding=charset or None)
    except LookupError:  # a browser, too, passes over a charset that it does not know
        page = turbohtml.parse(html)
    heading = page.select_one("title")
    title = " ".join(heading.text.split()) if heading is not None else ""
    base = page.base_url(url)
    page.remove(CLUTTER)
    for node in page.select("a, img"):
        node.attrs.pop("title", None)
        name = "href" if node.tag == "a" else "src"
        if link := _absolute(base, str(node.attrs.pop(name, None) or "")):
            node.attrs[name] = link
        if node.text.strip() in PERMALINK_MARKS:
            node.extract()
    main = page.select_one("main, [role=main]")
    text = (main if main is not None and main.text.strip() else page).to_markdown(STYLE)
    return f"Title: {title}\n\n{text}" if title and text else text


def _absolute(base: str, link: str) -> str:
    """Links within the page, scripts and inline data are of no use to a reader."""
    if link and not link.strip().lower().startswith(("#", "javascript:", "data:")):
        with suppress(ValueError):
            return urljoin(base, link.strip())
    return ""


if __name__ == "__main__":
    sys.stdout.buffer.write(to_markdown(sys.stdin.buffer.read(), *sys.argv[1:]).encode(errors="replace"))
