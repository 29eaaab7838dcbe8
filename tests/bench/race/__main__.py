"""Time omp beside its peers on the same scripted work. docs/performance.md gives the method."""

from __future__ import annotations

import argparse
import json
import os
import pty
import random
import select
import shutil
import signal
import statistics
import subprocess
import sys
import sysconfig
import tempfile
import termios
import time
from collections.abc import Callable
from pathlib import Path

from tests.bench.race.agents import Agent, agents
from tests.support.scripted_model import Reply, ScriptedModel

END = "FINISHED-OK"
LIMIT_S = 120
TERMINAL_ANSWERS = {  # colours, cursor position, device attributes: unanswered, they cost a timeout
    b"\x1b]10;?": b"\x1b]10;rgb:ffff/ffff/ffff\x07",
    b"\x1b]11;?": b"\x1b]11;rgb:0000/0000/0000\x07",
    b"\x1b[6n": b"\x1b[1;1R",
    b"\x1b[c": b"\x1b[?62c",
}
Figures = dict[str, float]


class Lane:
    """One agent in a fresh home directory."""

    def __init__(self, agent: Agent, model: ScriptedModel, home: Path, work: Path, args: argparse.Namespace):
        self.agent, self.model, self.work, self.scale = agent, model, work, args.scale
        for name, text in agent.files.items():
            (home / name).parent.mkdir(parents=True, exist_ok=True)
            (home / name).write_text(text)
        self.env = {
            "HOME": str(home),
            "PATH": f"{args.peers}/node_modules/.bin:{os.environ['PATH']}",
            "TERM": "xterm-256color",
            "LANG": "C.UTF-8",
            "OPENCODE_DISABLE_MODELS_FETCH": "1",
            "OMP_SKIP_SETUP": "1",  # oh-my-pi's first-run wizard
        }

    def run(self, argv: list[str], script: list[Reply]) -> tuple[float, float, float]:
        """Return start time, wall seconds and peak MB; fail unless the whole script was played."""
        self.model.play(script, self.agent.responses)
        with tempfile.TemporaryFile() as out, tempfile.NamedTemporaryFile("r") as peak:
            # GNU time is the parent because a forked child inherits this process's peak RSS.
            command = ["/usr/bin/time", "-f%M", "-o", peak.name, "timeout", str(LIMIT_S)]
            start = time.perf_counter()
            code = subprocess.call(
                [*command, *self.agent.program, *argv],
                cwd=self.work,
                env=self.env,
                stdin=subprocess.DEVNULL,
                stdout=out,
                stderr=out,
            )
            wall = time.perf_counter() - start
            out.seek(0)
            printed = out.read().decode(errors="replace")
            if code or len(self.model.requests) != len(script) or (script and END not in printed):
                raise RuntimeError(
                    f"exit {code}, {len(self.model.requests)}/{len(script)} requests: {printed[-300:]!r}"
                )
            return start, wall, int(peak.read()) / 1024

    def version(self) -> Figures:
        return {"--version ms": self.run(["--version"], [])[1] * 1e3}

    def oneshot(self) -> Figures:
        _, wall, peak = self.run([*self.agent.ask, "Say hello."], [Reply([END])])
        size = len(self.model.requests[0].body)
        return {"one-shot ms": wall * 1e3, "one-shot peak MB": peak, "first request KB": size / 1e3}

    def stream(self) -> Figures:
        rng = random.Random(self.scale)
        words = [
            "".join(rng.choices("abcdefghijklmnopqrstuvwxyz", k=rng.randint(2, 8)))
            for _ in range(20_000 * self.scale)
        ]
        deltas = [word + ("\n\n" if n % 60 == 59 else " ") for n, word in enumerate(words)]
        _, wall, _ = self.run([*self.agent.ask, "Write at length."], [Reply([*deltas, END])])
        return {f"{len(words)} deltas ms": wall * 1e3}

    def tools(self) -> Figures:
        """A long tool loop, then a resume of the session that it left."""
        rounds = 100 * self.scale
        script = [Reply(calls=[self.agent.shell(f"seq {n}001 {n}500")]) for n in range(1, rounds + 1)]
        _, wall, peak = self.run([*self.agent.ask, "Count."], [*script, Reply([END])])
        first, last = self.model.requests[0], self.model.requests[-1]
        witness = f"{rounds}250".encode()
        if witness not in last.body:
            raise RuntimeError("the last command's output never reached the model")
        _, resumed, _ = self.run([*self.agent.resume, "Go on."], [Reply([END])])
        if witness not in self.model.requests[0].body:
            raise RuntimeError("the resumed session lost its history")
        return {
            f"{rounds} tool rounds ms": wall * 1e3,
            "per round ms": (last.at - first.at) / rounds * 1e3,
            "tool loop peak MB": peak,
            "resume ms": resumed * 1e3,
        }

    def task(self) -> Figures:
        """A small bug fix in the standard library's argparse. What is sent is what the user pays for."""
        library = Path(sysconfig.get_path("stdlib"))
        source = (library / "argparse.py").read_text()
        (self.work / "argparse.py").write_text(source.replace("invalid choice:", "improper choice:", 1))
        shutil.copy(library / "test/test_argparse.py", self.work)
        test = f"{sys.executable} -B -m unittest -v test_argparse"
        steps = [
            "ls",
            "git status --short",
            f"{test} 2>&1",
            "grep -n 'def ' argparse.py",
            "grep -n -B8 -A8 improper argparse.py",
            "sed -i 's/improper/invalid/' argparse.py",
            f"{test} 2>&1",
            "sed -n 1380,1620p argparse.py",
            "grep -n invalid test_argparse.py",
            f"{sys.executable} -m py_compile argparse.py",
            f"{test} 2>&1",
            "rm -rf __pycache__; git status --short",
        ]
        self.run(
            [*self.agent.ask, "Fix the failing test."],
            [*(Reply(calls=[self.agent.shell(line)]) for line in steps), Reply([END])],
        )
        requests = self.model.requests
        needed = [(3, b"FAILED (failures="), (3, b"improper"), (7, b"\\nOK"), (8, b"_handle_conflict_error")]
        if lost := [text for number, text in needed if text not in requests[number].body]:
            raise RuntimeError(f"the model never got {lost}")
        return {
            "bug fix KB sent": sum(len(r.body) for r in requests) / 1e3,
            "bug fix last request KB": len(requests[-1].body) / 1e3,
        }

    def repl(self) -> Figures:
        """Time until the terminal is raw and a typed word is drawn by the agent itself."""
        start = time.perf_counter()
        pid, fd = pty.fork()
        if pid == 0:
            os.chdir(self.work)
            termios.tcsetwinsize(0, (40, 120))
            os.execvpe(self.agent.program[0], [*self.agent.program, *self.agent.repl], self.env)
        seen, typed_at = b"", 0.0
        try:
            while b"ZQ" not in seen:
                now = time.perf_counter()
                if now - start > 20:
                    raise RuntimeError(f"no prompt: {seen[-300:]!r}")
                if select.select([fd], [], [], 0.002)[0]:
                    data = os.read(fd, 65536)
                    seen += data
                    for query, answer in TERMINAL_ANSWERS.items():
                        os.write(fd, answer * data.count(query))
                if not termios.tcgetattr(fd)[3] & termios.ECHO and now - typed_at > 0.05:
                    os.write(fd, b"ZQZQ")
                    typed_at = now
            return {"prompt ready ms": (time.perf_counter() - start) * 1e3}
        finally:
            os.killpg(pid, signal.SIGKILL)
            os.waitpid(pid, 0)
            os.close(fd)


WORKLOADS: dict[str, Callable[[Lane], Figures]] = {
    work.__name__: work
    for work in (Lane.version, Lane.oneshot, Lane.repl, Lane.stream, Lane.tools, Lane.task)
}


def measure(args: argparse.Namespace, root: Path) -> dict[str, dict[str, float]]:
    work = root / "work"
    subprocess.run(["git", "init", "-q", str(work)], check=True)
    model = ScriptedModel()
    known = agents(model.url, args.omp, args.peers, work)
    lanes = {name: Lane(known[name], model, root / name, work, args) for name in args.agents.split(",")}
    samples: dict[str, dict[str, list[float]]] = {}
    for workload in args.only.split(","):
        running = dict(lanes)
        for attempt in range(args.runs + 1):  # the first is a warm-up; agents take turns
            for name, lane in list(running.items()):
                try:
                    figures = WORKLOADS[workload](lane)
                except (RuntimeError, OSError) as error:
                    print(f"{name} failed {workload}: {error}", file=sys.stderr)
                    del running[name]
                    continue
                for label, value in figures.items() if attempt else ():
                    samples.setdefault(label, {}).setdefault(name, []).append(value)
    return {label: {n: statistics.median(v) for n, v in row.items()} for label, row in samples.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--omp", default="omp", type=lambda p: os.path.abspath(p) if "/" in p else p)
    parser.add_argument(
        "--peers", type=lambda p: Path(p).resolve(), required=True, help="folder that holds node_modules"
    )
    parser.add_argument("--agents", default="omp,omp-default,oh-my-pi,pi,opencode,codex")
    parser.add_argument("--only", default=",".join(WORKLOADS))
    parser.add_argument("--runs", type=int, default=5)
    parser.add_argument("--scale", type=int, default=1, help="multiplies deltas and tool rounds")
    parser.add_argument("--json", action="store_true")
    args = parser.parse_args()
    if not os.environ.get("RACE_ISOLATED"):  # peers call home and start daemons: allow neither
        inside = ["sh", "-c", 'ip link set lo up && RACE_ISOLATED=1 exec "$@"', "sh", sys.executable]
        os.execvp(
            "unshare",
            ["unshare", "--net", "--pid", "--kill-child", "--mount-proc", *inside, *sys.orig_argv[1:]],
        )
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as root:
        table = measure(args, Path(root))
    if args.json:
        print(json.dumps(table))
        return
    names = args.agents.split(",")
    print(f"{'median':22}" + "".join(f"{name:>12}" for name in names))
    for label, row in table.items():
        print(f"{label:22}" + "".join(f"{row[n]:12.1f}" if n in row else f"{'-':>12}" for n in names))


if __name__ == "__main__":
    main()
