"""What is taken from the summarising model's replies, and what is refused."""

import json
import re

import pytest

from omp.base.secrets import MASK
from omp.base.text import prompt_beside
from omp.features.memory.backend import BadAnswer
from omp.features.memory.local import replies
from omp.features.memory.local.replies import Consolidation, Extraction, Skill

EXTRACT = prompt_beside(replies.__file__, "extract_form")
CONSOLIDATE = prompt_beside(replies.__file__, "consolidate_form")
GOOD = '{"memory_summary": "- Use tox.", "memory_md": "Run it, [always,]"}'


@pytest.mark.parametrize(
    "answer",
    [
        f"```json\n{GOOD}\n```",
        f'I fill in {{each}} of {{"these"}}:\n{GOOD}\nDone {{now}}.',
        f'<think>Perhaps {{"memory_md": "A draft"}}</think>{GOOD}',
        f'{{"result": {GOOD}}}',
        f"[{GOOD}]",
        f"{CONSOLIDATE}\n{GOOD}",
        GOOD.replace("}", ', "skills": null, "extra": 1,\n}'),
        GOOD.replace("}", ', "skills": ["tox", {"name": "no steps"}]}'),
        GOOD.replace('"- Use tox."', '["Use tox.", null,]'),
    ],
)
def test_harmless_deviations_are_accepted(answer):
    assert replies.consolidation(answer, CONSOLIDATE) == Consolidation(
        "- Use tox.", "Run it, [always,]", None
    )


def test_topics_may_be_a_mapping_and_a_faulty_skill_costs_only_itself():
    skills = [{"name": "test", "content": ["Run tox."]}, {"content": "Nameless"}]
    answer = json.dumps({"memory_md": {"Tests": ["Use tox."], "Empty": ""}, "skills": skills})
    expected = Consolidation("", "## Tests\n- Use tox.", [Skill("test", "", "- Run tox.")])
    assert replies.consolidation(answer, CONSOLIDATE) == expected


@pytest.mark.parametrize(
    ("answer", "summary", "facts"),
    [
        ('{"rollout_summary": "", "raw_memory": []}', "", []),
        ('{"rollout_summary": "Tested.", "raw_memory": null}', "Tested.", []),
        ('{"raw_memory": "# Facts\n- Ids match \\d+\n* In C:\\\\app"}', "", ["Ids match \\d+", "In C:\\app"]),
        ('{"raw_memory": [{"port": 8443, "password": "hunter2"}]}', "", ["port: 8443; password: " + MASK]),
    ],
)
def test_extraction(answer, summary, facts):
    assert replies.extraction(answer, EXTRACT) == Extraction(summary, facts)


@pytest.mark.parametrize(
    "answer",
    [
        "",
        "I cannot help with that.",
        "{}",
        '{"error": "overloaded"}',
        '{"memory_md": 1, "raw_memory": true}',
        '{"memory_summary": "...", "memory_md": " ", "raw_memory": null}',
        GOOD[:-9],
        CONSOLIDATE,
        *(json.dumps(dict(re.findall(r'"(\w+)": (.+)', form))) for form in (EXTRACT, CONSOLIDATE)),
        '{"a":' * 5000,
    ],
    ids=lambda answer: answer[:20],
)
def test_rubbish_is_refused(answer):
    for read, prompt in ((replies.consolidation, CONSOLIDATE), (replies.extraction, EXTRACT)):
        with pytest.raises(BadAnswer):
            read(answer, prompt)
