import asyncio
import io
import json
import os
from unittest.mock import patch

from pypdf import PdfWriter
from pypdf.generic import DecodedStreamObject, DictionaryObject, NameObject

import omp
from tests.support.scripted_model import call, say


def read(path, **more):
    return call("read", path=path, **more)


def pdf(*pages, password=""):
    def entries(**values):
        return DictionaryObject({NameObject(f"/{key}"): value for key, value in values.items()})

    writer, buffer = PdfWriter(), io.BytesIO()
    font = entries(Type=NameObject("/Font"), Subtype=NameObject("/Type1"), BaseFont=NameObject("/Helvetica"))
    for text in pages:
        page, content = writer.add_blank_page(200, 200), DecodedStreamObject()
        content.set_data(f"BT /F1 12 Tf 10 100 Td ({text}) Tj ET".encode())
        page[NameObject("/Resources")] = entries(Font=entries(F1=font))
        page.replace_contents(content)
    if password:
        writer.encrypt(password)
    writer.write(buffer)
    return buffer.getvalue()


def test_ranges(user):
    user.write("a.log", "".join(f"row {number}\r\n" for number in range(1, 30_001)))
    user.write("odd", "a\u2028b\x0cc\nlast")
    whole, middle, end, past, odd, tail, all_of_it = user.use_tools(
        read("a.log"),
        read("a.log", offset=20_000, limit=2),
        read("a.log", offset=30_000),
        read("a.log", offset=30_001),
        read("odd"),
        read("a.log", offset=-2),
        read("odd", offset=-9),
    )
    assert whole.endswith("2000\trow 2000\n[It has 30,000 lines. More follows: read on with offset 2001]")
    assert middle.startswith("20000\trow 20000\n20001\trow 20001\n[") and middle.endswith("offset 20002]")
    assert tail == "29999\trow 29999\n30000\trow 30000" and all_of_it == odd
    assert end == "30000\trow 30000" and "fewer than" in past
    assert odd == "1\ta\u2028b\x0cc\n2\tlast"


def test_a_small_window_gets_whole_lines_and_the_place_to_go_on(user):
    user.declare_model(contextWindow=16_000)
    user.write("wide", ("x" * 999 + "\n") * 100)
    *rows, footer = user.use_tools(read("wide"))[0].split("\n")
    assert all(row.endswith("x" * 999) for row in rows) and footer.endswith(f"offset {len(rows) + 1}]")


def test_what_is_not_plain_text(user):
    user.write("src/main.py", "")
    user.write("blob", b"\x7fELF\0\0")
    user.write("wide.txt", "hi".encode("utf-16"))
    user.write("one-line", "y" * 300_000 + "\nnext\n")
    os.mkfifo(user.project / "pipe")
    (user.project / "loop").symlink_to("loop")
    cases = {
        "loop\none-line\npipe\nsrc/": read("."),
        "(empty file)": read("src/main.py"),
        "Did you mean main.py?": read("src/mian.py"),
        "binary": read("blob"),
        "1\thi\n[Read as utf-16-le": read("wide.txt"),
        "y [line cut]\n2\tnext": read("one-line"),
        "not an ordinary file": read("pipe"),
        "does not exist": read("loop"),
        "negative": read("blob", limit=-1),
        "too long": read("n" * 300),
    }
    for expected, result in zip(cases, user.use_tools(*cases.values()), strict=True):
        assert expected in result


def test_a_pdf_is_read_by_pages(user):
    user.write("paper", pdf("Alpha", "Beta", ""))
    user.write("locked.pdf", pdf("Alpha", password="secret"))
    user.write("cut.pdf", pdf("Alpha")[:100])
    whole, second, past, locked, cut = user.use_tools(
        read("paper"),
        read("paper", offset=2, limit=1),
        read("paper", offset=4),
        read("locked.pdf"),
        read("cut.pdf"),
    )
    assert whole.startswith("[Page 1 of 3]\nAlpha\n\n[Page 2 of 3]\nBeta\n\n[Page 3 of 3]\n(no text")
    assert second.startswith("[Page 2 of 3]\nBeta\n\n[More follows: read on with offset 3")
    assert "has 3 pages" in past and "password" in locked and "damaged PDF" in cut
    assert "EOF marker" not in user.last.stderr


def test_a_notebook_is_read_by_cells_and_cannot_be_overwritten_with_them(user):
    outputs = [
        {"output_type": "stream", "text": ["one\n", "two\n"]},
        {"output_type": "display_data", "data": {"image/png": "QUJD" * 999, "text/plain": "<Figure>"}},
        {
            "output_type": "error",
            "ename": "KeyError",
            "evalue": "'k'",
            "traceback": ["\x1b[31mline 2\x1b[0m"],
        },
    ]
    cells = [
        {"cell_type": "markdown", "source": "# Title"},
        {"cell_type": "code", "source": ["x = 1\n", "plot(x)"], "outputs": outputs},
    ]
    path = user.write("a.ipynb", json.dumps({"nbformat": 4, "cells": cells}, indent=1))
    user.write("broken.ipynb", '{"cells": [')
    shown, broken, refused, _ = user.use_tools(
        read("a.ipynb"),
        read("broken.ipynb"),
        call("edit", path="a.ipynb", old_string="x = 1", new_string="x = 1\ny = 2"),
        call("edit", path="a.ipynb", old_string="x = 1", new_string="x = 2"),
    )
    assert "[Cell 2 of 2]\n```code\nx = 1\nplot(x)\n```\nOutput:\none\ntwo\n" in shown
    assert "<Figure>\n(image/png not shown)" in shown and shown.endswith("KeyError: 'k'\nline 2")
    assert broken == '1\t{"cells": [' and "break the notebook" in refused
    assert json.loads(path.read_text())["cells"][1]["source"][0] == "x = 2\n"


def test_a_large_source_file_is_outlined(user):
    body = "        pass\n" * 100
    methods = "".join(f"    @cache\n    def step{number}(self):\n{body}" for number in range(12))
    user.write("big.py", f"import os\nclass Engine:\n{methods}def main(): ...\n")
    handlers = "".join(f"export const on{n} = () => {{\n" + "  go();\n" * 100 + "};\n" for n in range(12))
    user.write("big.ts", f"export interface Shape {{ x: 1 }}\n{handlers}")
    python, typescript, ranged = user.use_tools(read("big.py"), read("big.ts"), read("big.py", offset=1))
    rows = python.split("\n")
    assert rows[1:3] == ["2-1226 class Engine:", "  3-104 def step0(self):"]
    assert rows[-1] == "1227-1227 def main(): ..." and len(rows) == 15
    assert typescript.split("\n")[1:3] == [
        "1-1 export interface Shape { x: 1 }",
        "2-103 export const on0 = () => {",
    ]
    assert ranged.startswith("1\timport os\n")


def attached(user, prompt, **options):
    user.last = user.chat(say("Seen."), prompt=prompt, **options)
    message = next(e["message"] for e in user.entries() if e.get("message", {}).get("role") == "user")
    return [block["text"] for block in message["content"][1:]]


def test_mentions_attach_files_ranges_and_folders(user):
    user.write("a.py", "one\ntwo\nthree\n")
    user.write("my docs/b.md", "bee\n")
    user.write("example.com", "not meant\n")
    prompt = 'Fix @a.py, (@a.py) @a.py:2-3 and @"my docs/b.md" in @my\\ docs.'
    prompt += f" me@example.com @nobody @{'é' * 200} @."
    assert attached(user, prompt) == [
        '<file path="a.py">\n1\tone\n2\ttwo\n3\tthree\n</file>',
        '<file path="a.py">\n2\ttwo\n3\tthree\n</file>',
        '<file path="my docs/b.md">\n1\tbee\n</file>',
        '<file path="my docs">\nb.md\n</file>',
    ]


def test_mentions_follow_neither_disguising_links_nor_piped_text(user):
    (user.project / "notes.md").symlink_to(user.write(user.root / "private", "outside\n"))
    (user.project / "todo.md").symlink_to(user.write(".env", "A=1\n"))
    assert attached(user, f"@notes.md @{user.project}/todo.md", stdin="@.env") == ["@.env"]
    assert user.last.stderr.count("it is a link to") == 2


def test_mentions_cannot_flood_the_context(user):
    names = [user.write(f"{number}.txt", ("x" * 99 + "\n") * 1000).name for number in range(12)]
    assert 0 < len(attached(user, " ".join(f"@{name}" for name in names))) < 6
    assert "the prompt is full" in user.last.stderr


def test_a_programs_prompt_attaches_only_what_needs_no_approval(user):
    user.write("a.txt", "plain words")
    user.write(".claude/settings.json", '{"permissions": {"deny": ["Read(private.txt)"]}}')
    closed = [user.write(name, "private words") for name in (".env", "private.txt", user.home / "notes.txt")]
    user.model.play([say("Done.")])
    with patch.dict(os.environ, user.env, clear=True):
        asyncio.run(omp.run("@a.txt " + " ".join(f"@{path}" for path in closed), cwd=user.project))
    sent = user.model.requests[0].text
    assert "plain words" in sent and sent.count("<file path") == 1
