"""The manual's examples work, and its links lead somewhere."""

import re
import shlex
import shutil
from pathlib import Path

import click
import pytest

from omp.api.settings import SCHEMA, load_settings
from omp.base import yamlfile
from omp.cli import cli
from omp.llm.catalog import Catalog
from tests.support.scripted_model import call, sse

ROOT = Path(__file__).parent.parent
PAGES = sorted({*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")} - {ROOT / "docs/commands.md"})


def blocks(page, language):
    return re.findall(rf"(?ms)^```{language}\n(.*?)^```", page.read_text())


def test_links_lead_to_pages_and_headings():
    for page in PAGES:
        for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
            linked = page.parent / target if target else page
            assert linked.exists(), f"{page.name}: {target}"
            if anchor:
                headings = re.findall(r"(?m)^#+ (.*)", linked.read_text().lower())
                slugs = [re.sub(r"[^\w -]", "", heading).replace(" ", "-") for heading in headings]
                assert anchor in slugs, f"{page.name}: {target}#{anchor}"


def test_the_readme_lists_every_page():
    readme = (ROOT / "README.md").read_text()
    assert [page.name for page in ROOT.glob("docs/*.md") if f"docs/{page.name}" not in readme] == []


def parse(words):
    """Check a command line's subcommands and options without running it."""
    command = cli
    while isinstance(command, click.Group) and words and not words[0].startswith("-"):
        command, words = command.get_command(click.Context(command), words[0]), words[1:]
        assert command
    command.make_parser(click.Context(command, **command.context_settings)).parse_args(words)


def test_every_command_line_is_valid():
    lines = [
        line
        for page in PAGES
        for line in re.findall(r"(?m)^(?: {4}|\$ |.* \| )?omp ([a-z].*)", code_of(page))
    ]
    assert len(lines) > 30
    for line in lines:
        words = shlex.split(re.split(r" [<>|&]", line)[0], comments=True)
        parse(words)
        if words[:2] == ["config", "set"]:
            SCHEMA.find(words[-2]).convert(words[-1])


def code_of(page):
    return "\n".join([*blocks(page, "sh"), *re.findall(r"(?m)^ {4}omp .*", page.read_text())])


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, "yaml")], ids=lambda page: page.name)
def test_yaml_examples_load_without_complaint(user, page):
    for example in blocks(page, "yaml"):
        name = "models.yml" if "providers" in yamlfile.parse(example, page) else "config.yml"
        user.write(user.state / name, example)
        settings = load_settings(user.project)
        settings.validate()
        assert settings.unknown_keys() == Catalog(settings).problems == []


def test_the_memory_quickstart(user):
    [example] = [block for block in blocks(ROOT / "README.md", "sh") if "omp memory recall" in block]
    outputs = [user.run(*shlex.split(line, comments=True)[1:]).stdout for line in example.strip().split("\n")]
    assert "8443" in outputs[-1]


def contribute(user, module, registry, before, after):
    """Add one of CONTRIBUTING's examples to a copy of omp, and have the user run that copy."""
    page, copy = ROOT / "CONTRIBUTING.md", user.root / "source"
    shutil.copytree(ROOT / "omp", copy / "omp")
    [example] = [block for block in blocks(page, "python") if f"class {Path(module).stem.title()}(" in block]
    assert f"`{module}`" in page.read_text()
    (copy / module).write_text(example)
    (copy / registry).write_text((copy / registry).read_text().replace(before, after, 1))
    user.env["PYTHONPATH"] = str(copy)


def test_the_example_tool(user):
    start = "    return [\n"
    contribute(
        user,
        "omp/features/clock.py",
        "omp/api/lineup.py",
        start,
        f"    from omp.features.clock import Clock\n{start} Clock,",
    )
    assert user.use_tools(call("now", format="%%")) == ["%"]


def test_the_example_dialect(user):
    start = "DIALECTS = {"
    registry = "omp/llm/dialects/__init__.py"
    contribute(user, "omp/llm/dialects/plain.py", registry, start, start + '"plain": "plain:Plain",')
    user.declare_model({"api": "plain"})
    user.model.respond = lambda request: sse("Hel", "lo", "[DONE]")
    assert user.chat(prompt="Hi").stdout == "Hello\n"
    assert user.model.asides[0].json["messages"][-1] == {"role": "user", "text": "Hi"}


def test_the_example_memory_backend(user):
    start = "BACKENDS = {"
    registry = "omp/features/memory/settings.py"
    contribute(user, "omp/features/memory/notes.py", registry, start, start + '"notes": "notes:Notes",')
    user.run("config", "set", "memory.backend", "notes")
    name = user.run("memory", "retain", "Staging is on 8443").stdout.split()[1].rstrip(".")
    assert "8443" in user.use_tools(call("recall", query="staging"))[0]
    user.model.aside = "On 8443 [1]."
    assert f"[1] {name}" in user.run("memory", "reflect", "staging").stdout
    user.run("memory", "forget", name)
    assert user.run("memory", "list").stdout == ""
