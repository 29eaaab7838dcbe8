"""Each subcommand that needs nothing beyond this machine, and print mode's pipes."""

import json
import shutil

from tests.bench import _inputs as inputs
from tests.bench._timing import median_ms
from tests.support import mcp_server
from tests.support.scripted_model import MODEL, Reply, call, say


class Stopwatch:
    def __init__(self, user):
        self.user, self.figures, self.size = user, {}, ""

    def time(self, line, *more, shows, times=None, before=lambda: None, stdin=""):
        """The output must hold `shows`, and if `times` is given, that often."""

        def check(done):
            output = done.stdout + done.stderr
            assert output.count(shows) == times if times else shows in output, f"{line}\n{output[-2000:]}"

        milliseconds = median_ms(lambda: self.user.run(*line.split(), *more, stdin=stdin), before, check)
        self.figures[f"{line}{self.size}, ms"] = milliseconds
        return milliseconds


def config(user, watch, scale):
    watch.time("--help", shows="Commands:")
    hooks = [
        {"event": "tool_call", "command": f"ruff check {name}"} for name, _ in inputs.modules(10 * scale)
    ]
    user.configure({"steeringMode": "all", "hooks": hooks})
    watch.size = f" ({len(hooks)} hooks)"
    watch.time("config get steeringMode", shows="all")
    watch.time("config list", shows="steeringMode")
    watch.time("config path", shows="config.yml")
    change = ("config", "set", "retry.maxRetries", "7")
    watch.time(" ".join(change), shows="")
    assert user.run("config", "get", "retry.maxRetries").stdout == "7\n"
    watch.time("config unset retry.maxRetries", shows="", before=lambda: user.run(*change))
    assert "maxRetries" not in (user.state / "config.yml").read_text()


def models(user, watch, scale):
    number = 30 * scale
    declared = [
        {"id": f"model-{n}", "contextWindow": 32_000, "cost": {"input": 1, "output": 2}}
        for n in range(number)
    ]
    user.declare_model({"models": [{"id": MODEL}, *declared]})
    watch.size = f" ({number} models)"

    def pass_check():
        user.model.play([call("read", path="notes.txt")])

    def login():
        user.run("models", "login", "local", "--no-check", stdin="a-key-for-the-benchmark")

    watch.time("models list", shows="local/model-", times=number)
    watch.time("models use model-7", shows="is local/model-7.")
    watch.time("models check", shows="ok, tool call made", before=pass_check)
    watch.time("doctor", shows="ok, tool call made", before=pass_check)
    watch.time("models login local --no-check", shows="is stored", stdin="a-key-for-the-benchmark")
    watch.time("models keys", shows="ready")
    watch.time("models logout local -y", shows="Deleted 1 key", before=login)


def memory(user, watch, scale):
    file = inputs.write_memories(user, number := 5000 * scale)
    watch.size = f" ({number:,} memories)"
    watch.time(
        "memory import", file, shows=f"Imported {number:,}", before=lambda: user.run("memory", "clear", "-y")
    )
    watch.time("memory export", shows="\n", times=number)
    watch.time("memory status", shows=f"{number:,}")
    watch.time("memory list", shows="These are the latest 50")
    watch.time("memory view", shows=".py")
    watch.time("memory recall", inputs.QUESTION, shows="option")
    watch.time("memory reflect", inputs.QUESTION, shows=user.model.aside)
    watch.time("memory sync", shows="up to date")
    watch.time("memory retain", "Staging runs on port 8443", shows="Retained")

    def retain():
        return user.run("memory", "retain", "Staging runs on port 8443").stdout.split()[1].rstrip(".")

    watch.time("memory forget", retain(), shows="Forgot", before=retain)
    shutil.copytree(user.state / "memories", kept := user.root / "memories")
    watch.time(
        "memory clear -y",
        shows="Cleared",
        before=lambda: shutil.copytree(kept, user.state / "memories", dirs_exist_ok=True),
    )


def long_session(user, watch, scale):
    path = inputs.write_session(user, prompts := 50 * scale)
    saved = path.read_bytes()
    watch.size = f" ({prompts} prompts)"
    for line in ("show", "show --json", "export", "export --format html"):
        watch.time(f"sessions {line}", path, shows="Explain lib", times=prompts)
    watch.time("sessions import", path, shows="Go on with")
    watch.time("sessions delete -y", path, shows="", before=lambda: path.write_bytes(saved))
    assert not path.exists()


def many_sessions(user, watch, scale):
    sample, number = inputs.write_session(user, 2), 500 * scale
    for serial, (name, _) in enumerate(inputs.modules(number - 1)):
        content = sample.read_bytes().replace(b"Go.", f"Work on {name}.".encode())
        sample.with_name(f"2026_{serial:036}.jsonl").write_bytes(content)
    watch.size = f" ({number:,} sessions)"
    user.env["XDG_CACHE_HOME"] = str(cache := user.root / "cache")
    cache.mkdir()
    watch.time("sessions list", shows="\n", times=number, before=lambda: shutil.rmtree(cache))
    watch.figures[f"sessions list, the first time{watch.size}, ms"] = watch.figures.popitem()[1]
    listing = watch.time("sessions list", shows="\n", times=number)
    watch.figures[f"sessions list{watch.size}, times `config get`"] = listing / median_ms(
        lambda: user.run("config", "get", "steeringMode")
    )
    watch.time("sessions search explain", shows="user: Explain", times=20)
    watch.time("sessions search unheard-of", shows="No session matches")


def mcp(user, watch, scale):
    servers = {f"kit{n}": mcp_server.definition(user.root, "--tools=30") for n in range(3 * scale)}
    watch.size = f" ({len(servers)} servers)"

    def declare():
        mcp_server.declare(user, **servers)

    watch.time("mcp check", shows=" tools", times=len(servers), before=declare)
    watch.time("mcp list", shows="kit", times=len(servers))
    watch.time("mcp add extra -- cat", shows="extra", before=declare)
    watch.time("mcp remove kit0", shows="kit0", before=declare)
    assert len(json.loads((user.state / "mcp.json").read_text())["mcpServers"]) == len(servers) - 1


def trust(user, watch, scale):
    for name, text in inputs.modules(10 * scale):
        user.write(f".omp/extensions/{name}", text)
    watch.size = f" ({10 * scale} files)"
    watch.time("trust", shows="is trusted, with .omp/extensions/")


def pipes(user, watch, scale):
    user.declare_model(contextWindow=100_000_000)
    text = inputs.code(25_000 * scale)
    watch.size = f" ({25_000 * scale:,} lines piped in)"
    watch.time("chat -p Review.", shows="Fine.", before=lambda: user.model.play([say("Fine.")]), stdin=text)
    assert len(user.model.requests[0].body) > len(text)
    words = Reply(inputs.deltas(text)[: 20_000 * scale])
    watch.size = f" ({len(words.deltas):,} deltas)"
    watch.time("chat --json Go.", shows='"outcome":"done"', before=lambda: user.model.play([words]))


def measure(user, scale):
    figures = {}
    for group, person in inputs.fresh_users(
        user, (config, models, memory, long_session, many_sessions, mcp, trust, pipes)
    ):
        group(person, watch := Stopwatch(person), scale)
        figures |= watch.figures
    return figures
