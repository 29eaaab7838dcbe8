"""What recall unasked adds to a round, in CPU time, on 10,000 items times the scale."""

import random
import statistics
import time
from unittest.mock import patch

from omp.api.settings import load_settings
from omp.base.scope import Scope
from omp.features.memory.item import Item
from omp.features.memory.local.library import Library
from omp.features.memory.relevance import Cue
from tests.bench.memory import corpus, vocabulary


def measure(user, scale):
    figures = {}
    words = vocabulary(20_000)
    chance = random.Random(3)
    cues = {
        "a question": lambda: Cue(
            f"what did the {words[5]} do with {' and '.join(chance.sample(words, 3))}?"
        ),
        "the commonest words": lambda: Cue(" ".join(chance.sample(words[:20], 8))),
        "a prompt of 60 words": lambda: Cue(" ".join(chance.sample(words[:3000], 60))),
        "a file": lambda: Cue(path := f"{words[1]}/{chance.choice(words[:50])}.py", path),
    }
    with patch.dict("os.environ", OMP_HOME=str(user.state)), Scope().entered():
        library = Library(load_settings(user.project))
        records = enumerate(corpus(words, 10_000 * scale))
        library.add([Item(**record, id=str(number)) for number, record in records], "project")
        for label, make in cues.items():
            times = []
            for _ in range(21):
                start = time.process_time()
                cue = make()
                if not cue.path:
                    library.rules()
                for item in library.glance(cue):
                    cue.strength(item)
                times.append(1000 * (time.process_time() - start))
            figures[f"recall unasked for {label}, ms"] = statistics.median(times)
    return figures
