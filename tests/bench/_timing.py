"""Clocks for the topics."""

import os
import re
import resource
import statistics
import time

RUNS = 3
ENOUGH_MS = 1000


def children_cpu():
    used = resource.getrusage(resource.RUSAGE_CHILDREN)
    return used.ru_utime + used.ru_stime


def timed(action, clock=time.perf_counter):
    start = clock()
    action()
    return (clock() - start) * 1e3


def median_ms(action, before=lambda: None, check=lambda _: None):
    """Of an action that runs whole processes; a slow one gets fewer runs. `check` gets what it returned."""
    clock = children_cpu if os.environ.get("OMP_BENCH_CPU") else time.perf_counter
    times = []
    while len(times) < RUNS and sum(times) < ENOUGH_MS:
        before()
        start = clock()
        result = action()
        times.append((clock() - start) * 1e3)
        check(result)
    return statistics.median(times)


def until(terminal, marker, keys=""):
    """Milliseconds from sending keys until the marker arrives. No emulator runs, as it would be timed."""
    seen, start = b"", time.perf_counter()
    terminal.child.send(keys)
    while not re.search(marker, seen):
        seen = seen[-200:] + terminal.child.read_nonblocking(1 << 16, 60)
    return (time.perf_counter() - start) * 1e3
