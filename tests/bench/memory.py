"""Local memory: the speed of recall on 10,000 items times the scale, and of its neighbours.

With LOCOMO set to the path of that data set's JSON file, also recall@10 on its questions.
"""

import json
import os
import random
import re
import statistics
import time
from datetime import datetime, timedelta
from itertools import accumulate
from pathlib import Path

from tests.bench._timing import median_ms, timed
from tests.support.scripted_model import say


def vocabulary(size):
    chance = random.Random(1)
    return ["".join(chance.choices("abcdefghiklmnoprstuvw", k=chance.randint(3, 9))) for _ in range(size)]


def corpus(words, size):
    """Conversations of 40 turns, whose words follow Zipf's law."""
    chance, weights = random.Random(2), list(accumulate(1 / (rank + 30) for rank in range(len(words))))
    for number in range(size):
        text = " the ".join(chance.choices(words, cum_weights=weights, k=chance.randint(5, 25)))
        moment = datetime(2025, 1, 1) + timedelta(minutes=5 * number)
        yield {"text": text, "source": f"talk {number // 40}", "timestamp": moment.isoformat()}


def ratio(user, query):
    """Runs alternate, so that a busy moment slows both sides."""
    commands = (("memory", "recall", "--json", query), ("config", "get", "memory.backend"))
    times = [[timed(lambda c=command: user.run(*c)) for command in commands] for _ in range(7)]
    return statistics.median(recall / baseline for recall, baseline in times)


def measure(user, scale):
    user.configure({"memory": {"backend": "local"}})
    words, size = vocabulary(20_000), 10_000 * scale
    user.write("items.jsonl", "".join(json.dumps(item) + "\n" for item in corpus(words, size)))
    start = time.perf_counter()
    user.run("memory", "import", "items.jsonl")
    figures = {f"import of {size:,} items, s": time.perf_counter() - start}
    queries = {
        "a question": f"what did the {words[5]} do with {words[200]} and {words[3000]} in January 2025?",
        "the five commonest words": " ".join(words[:5]),
        "a prompt of 60 words": " ".join(words[:3000:50]),
    }
    for label, query in queries.items():
        figures[f"recall of {label}, times `omp config get`"] = ratio(user, query)
    for backend in ("off", "local"):
        options = {"prompt": queries["a question"], "env": {"OMP_MEMORY_BACKEND": backend}}
        figures[f"one-shot with memory {backend}, ms"] = median_ms(
            lambda o=options: user.chat(say("Ok."), **o)
        )
    if path := os.environ.get("LOCOMO"):
        figures["LoCoMo recall@10, %"] = locomo(user, json.loads(Path(path).read_text()), 10 // scale)
    return figures


def locomo(user, samples, step):
    """The mean share of a question's evidence that is among the first ten memories."""
    scores = []
    for sample in samples:
        items = dict(_turns(sample["conversation"]))
        user.run("memory", "clear", "--yes")
        user.run("memory", "import", stdin=json.dumps(list(items.values())))
        for question in [each for each in sample["qa"] if each["category"] < 5][::step]:
            names = re.findall(r"D\d+:\d+", " ".join(question["evidence"]))
            if evidence := {items[name]["text"] for name in names if name in items}:
                found = json.loads(user.run("memory", "recall", "--json", question["question"]).stdout)
                scores.append(len(evidence & {item["text"] for item in found}) / len(evidence))
    return 100 * statistics.mean(scores)


def _turns(conversation):
    for part in filter(re.compile(r"session_\d+").fullmatch, conversation):
        moment = datetime.strptime(conversation[f"{part}_date_time"], "%I:%M %p on %d %B, %Y").isoformat()
        for turn in conversation[part]:
            text = f"{turn['speaker']}: {turn['text']} {turn.get('blip_caption', '')}".strip()
            yield turn["dia_id"], {"text": text, "source": part, "timestamp": moment}
