"""The REPL in a pseudo-terminal: key echo while streaming, stopping, completion and idling."""

import os
import statistics
import time
from pathlib import Path

from tests.bench._inputs import code, deltas
from tests.bench._timing import until
from tests.support.scripted_model import Reply, say
from tests.support.terminal import CTRL_C, ESC


def cpu_ms(pid):
    return (
        sum(int(file.read_text().split()[0]) for file in Path(f"/proc/{pid}/task").glob("*/schedstat")) / 1e6
    )


def measure(user, scale):
    user.declare_model(contextWindow=100_000_000)
    terminal, figures = user.repl(), {}
    user.model.play([say("Warm.")])
    until(terminal, rb"Warm\.", "hello\r")

    user.model.play([Reply(deltas("```python\n" + code(6000)), delay=0.002)])
    until(terminal, b"python", "go\r")
    echoes = []
    for number in range(200):
        key = "ЖЯ"[number % 2]  # letters that the reply does not have
        echoes.append(until(terminal, key.encode(), "\x15" + key))
        time.sleep(0.013)
    figures["key echo while streaming, median ms"] = statistics.median(echoes)
    figures["key echo while streaming, p99 ms"] = statistics.quantiles(echoes, n=100)[98]
    figures["Esc to stopped, ms"] = until(terminal, b"Interrupted", ESC)

    time.sleep(1.5)
    before = cpu_ms(terminal.child.pid)
    time.sleep(2)
    figures["CPU while idle for 2 s, ms"] = cpu_ms(terminal.child.pid) - before

    files = 10_000 * scale
    for number in range(files):
        folder = user.project / f"package{number // 100}"
        folder.mkdir(exist_ok=True)
        os.close(os.open(folder / f"module_{number}.py", os.O_CREAT))
    figures[f"first @ completion among {files} files, ms"] = until(
        terminal, rb"package77/", CTRL_C + "@le_7777"
    )
    terminal.child.send(" ")
    time.sleep(0.3)
    figures[f"next @ completion among {files} files, ms"] = until(terminal, rb"package88/", "@le_8888")
    return figures
