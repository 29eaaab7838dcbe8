"""The whole program against a real model."""

import pytest

from tests.support.live import ASK_FOR_CODE, model_server
from tests.support.servers import write_providers


@pytest.mark.live
def test_a_real_model_answers_from_a_file_and_a_resume_remembers(user, monkeypatch):
    monkeypatch.setattr("tests.support.forked.PATIENCE", 900)
    notes = user.write("notes.txt", "The door code is 4711.\n")
    with model_server() as url:
        write_providers(user, lab={"baseUrl": url, "models": [{"id": "smollm2", "maxTokens": 60}]})
        first = user.run("chat", "--max-turns", "2", "-p", ASK_FOR_CODE)
        notes.unlink()
        resumed = user.run("chat", "--max-turns", "1", "-c", "-p", "Say the door code again, in plain text.")
    print(*(f"$ omp {' '.join(run.args)}\n{run.stderr}{run.stdout}" for run in (first, resumed)), sep="")

    assert "4711" in first.stdout and "4711" in resumed.stdout
    roles = [entry["message"]["role"] for entry in user.entries() if entry["type"] == "message"]
    assert roles == ["user", "assistant", "toolResult", "assistant", "user", "assistant"]
