"""What skills, rules and extensions add to a session, and how long a page takes to read."""

import random
import shutil
import statistics

import pexpect

from omp.features.web.readable import to_markdown
from tests.bench._timing import timed
from tests.support.scripted_model import Reply, say
from tests.support.user import OMP

RUNS = 3
CONDITIONS = (
    r"\bconsole\.log{n}\(",
    r"(?i)as an ai model {n}",
    r"\b(hack{n}|kludge{n})\b",
    r"^\s*import pdb{n}",
    r"\w+\.unwrap{n}\(\)",
    r":\s*any{n}\b",
    r"[A-Z]{{4}}\d{{{n},}}",
    r"git push.*--force{n}(?!-with-lease)",
    r"(?i)\b(todo|fixme)\({n}\)",
    r"except{n}\s*:[\s\S]*?pass",
)


def prompt_ready(user):
    child = pexpect.spawn(OMP, ["chat"], cwd=user.project, env=user.env, dimensions=(30, 100))
    milliseconds = timed(lambda: child.expect_exact("% of"))
    child.close(force=True)
    return milliseconds


def compare(user, label, what, measure_ms):
    """Runs with and without the project's `.omp` take turns, so that a change of load hits both."""
    folder, aside = user.project / ".omp", user.root / "aside"
    pairs = []
    for _ in range(RUNS + 1):
        loaded = measure_ms()
        folder.rename(aside)
        pairs.append((measure_ms(), loaded))
        aside.rename(folder)
    shutil.rmtree(folder)
    bare, loaded = map(statistics.median, zip(*pairs[1:], strict=True))
    return {f"{label}, ms": bare, f"{label}, added by {what}, %": (loaded / bare - 1) * 100}


def write_rules(user):
    for number in range(50):
        condition = CONDITIONS[number % len(CONDITIONS)].format(n=number)
        user.write(f".omp/rules/rule{number}.md", f"---\ncondition: '{condition}'\n---\nDo not.\n")


def chat_ms(user, *script):
    user.model.play(script)
    return timed(lambda: user.run("chat", "--no-session", "-p", "Go."))


def measure(user, scale):
    user.declare_model(contextWindow=100_000_000)
    skills = 200 * scale
    for number in range(skills):
        header = f"name: chore-{number}\ndescription: {'Does one of many chores. ' * 8}"
        user.write(f".omp/skills/chore-{number}/SKILL.md", f"---\n{header}\n---\n" + "A step.\n" * 400)
    user.chat(say("Ok."))
    figures = {f"first request with {skills} skills, bytes": len(user.model.requests[0].body)}
    figures |= compare(user, "prompt ready", f"{skills} skills", lambda: prompt_ready(user))

    rng = random.Random(scale)
    words = [
        "".join(rng.choices("abcdefghijklmnopqrstuvwxyz", k=rng.randint(2, 8))) for _ in range(20_000 * scale)
    ]
    reply = Reply([word + ("\n\n" if n % 60 == 59 else " ") for n, word in enumerate(words)])
    write_rules(user)
    figures |= compare(user, f"{len(words)} deltas", "50 rules", lambda: chat_ms(user, reply))

    user.write(".omp/config.yml", "extensions: [slow.py]")
    user.write("slow.py", "import time\ntime.sleep(10)")
    user.run("trust")
    figures |= compare(user, "prompt ready", "a plug-in that sleeps", lambda: prompt_ready(user))

    page = (
        b"<h2>Part</h2><p>Some <b>words</b> with <a href='/x'>a link</a>, and more of them to read.</p>"
        * 3000
    )
    page *= scale
    figures[f"{len(page) // 1000} KB of HTML to Markdown, ms"] = timed(
        lambda: to_markdown(page, "http://localhost/")
    )
    return figures
