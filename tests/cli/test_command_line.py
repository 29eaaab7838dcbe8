import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from omp import __version__
from tests.support.scripted_model import say
from tests.support.terminal import TAB, Terminal
from tests.support.user import OMP

ROOT = Path(__file__).parents[2]
HEAVY = {"httpx", "prompt_toolkit", "mcp", "acp", "pydantic", "genai_prices", "pygments", "markdown_it"}
HEAVY |= {"tree_sitter", "sqlite3", "ast_grep_py", "PIL", "pypdf", "regex", "termaid", "numpy"}


def imported(user, *arguments):
    report = user.run(*arguments, env={"PYTHONPROFILEIMPORTTIME": "1"}).stderr
    return {line.rpartition("|")[2].strip() for line in report.split("\n") if line.startswith("import time")}


def test_commands_import_only_what_they_use(user, model):
    assert not imported(user, "--version") & (HEAVY | {"asyncio", "yaml", "msgspec"})
    assert not imported(user, "--help") & (HEAVY | {"asyncio", "yaml"})
    model.play([say("Hi.")])
    assert imported(user, "chat", "-p", "Hello") & HEAVY == {"httpx", "pygments"}  # httpx imports it


def test_starting_the_repl_sends_nothing(user, model):
    terminal = user.repl()
    terminal.enter("/exit")
    assert terminal.wait_exit() == 0
    assert model.requests + model.asides == [] and user.sessions() == []


def test_usage_errors_are_short_and_exit_2(user):
    assert user.run("--version").stdout == f"omp {__version__}\n"
    assert "Did you mean config?" in user.run("confg", code=2).stderr
    assert user.run("chat", "--bogus", code=2).stderr.count("\n") == 1
    assert "`omp chat -p`" in user.run("-p", "hello", code=2).stderr
    assert "A prompt follows `omp chat`" in user.run("fix the bug", code=2).stderr
    assert "no prompt" in user.run("chat", "-p", code=2).stderr


def test_shells_complete_keys_values_models_and_sessions(user):
    def complete(line):
        words = {"COMP_WORDS": line, "COMP_CWORD": str(line.count(" "))}
        output = user.run(env={"_OMP_COMPLETE": "bash_complete", **words}).stdout
        return [row.partition(",")[2] for row in output.split()]

    user.chat(say("Hi."))
    assert complete("omp config set tools.approvalM") == ["tools.approvalMode"]
    assert complete("omp config set tools.approvalMode y") == ["yolo"]
    assert complete("omp chat -m lo") == ["local/scripted"]
    assert complete("omp sessions show 0") == [user.entries()[0]["id"]]
    user.configure({"modelRoles": {"smol": "ollama/qwen3:8b"}})
    assert complete("omp chat -m ol") == ["ollama/qwen3:8b"]
    user.configure({"memory": {"backend": "local"}})
    name = user.run("memory", "retain", "--global", "Tabs.").stdout.split()[1].rstrip(".")
    assert complete("omp memory forget --global ") == [name]
    words = {"_OMP_COMPLETE": "fish_complete", "COMP_WORDS": "omp chat -r", "COMP_CWORD": ""}
    assert user.run(env=words).stdout.endswith("\tGo.\n")


@pytest.mark.parametrize(
    ("shell", "set_up"),
    [
        ("bash --norc", "source omp"),
        ("zsh -f", "autoload compinit; compinit -uD; source _omp"),
        ("fish --no-config", "set fish_autosuggestion_enabled 0; source omp.fish"),
    ],
)
def test_tab_completes_in_each_shell(user, shell, set_up):
    if not shutil.which(shell.split()[0]):
        pytest.skip(f"{shell} is not installed")
    user.declare_model(id="qwen3:8b")
    env = user.env | {"PATH": f"{Path(OMP).parent}:{user.env['PATH']}"}
    terminal = Terminal(shell.split(), user.project, env)
    terminal.enter(set_up.replace("source ", f"source {ROOT}/completions/") + "; expr 1000 + 234")
    terminal.wait_for("1234")
    for typed, whole in [("omp cha", "t"), ("'a b' --approval-mode=y", "olo"), ("-m local/qwen3:", "8b")]:
        terminal.press(typed + TAB)
        terminal.wait_for(typed + whole)
    terminal.child.close(force=True)


def test_help_and_man_pages_list_commands_in_whole_sentences(user):
    assert "...\n" not in user.run("memory", "--help").stdout.partition("Commands:")[2]
    assert ".BR omp\\-chat (1)\nWork with the agent in this project." in (ROOT / "man/omp.1").read_text()


@pytest.mark.live
@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_installed_copy_runs_outside_the_checkout(user, model, source):
    clone, venv = user.root / "clone", user.root / "venv"
    subprocess.run(["git", "clone", "-q", ROOT, clone], check=True)
    subprocess.run([sys.executable, "-m", "venv", venv], check=True)
    package = f"git+file://{clone}"
    if source == "wheel":
        subprocess.run([sys.executable, "-m", "build", clone], check=True)
        [package] = clone.glob("dist/*.whl")
    subprocess.run([venv / "bin/pip", "install", "-q", package], check=True)
    shutil.rmtree(clone)

    model.play([say("Installed.")])
    command = [venv / "bin/omp", "chat", "-p", "Hi"]
    assert subprocess.check_output(command, cwd=user.project, env=user.env, input=b"") == b"Installed.\n"
    assert (venv / "share/man/man1/omp-chat.1").is_file()
    assert (venv / "share/zsh/site-functions/_omp").is_file()
