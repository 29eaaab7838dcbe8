"""The `local` backend's summaries, written by a real 1.7B model."""

import pytest

from tests.support.live import model_server
from tests.support.scripted_model import say


@pytest.mark.live
def test_a_session_is_consolidated_and_reflected_on(user, monkeypatch):
    monkeypatch.setattr("tests.support.forked.PATIENCE", 900)
    user.chat(say("Understood."), prompt="Our staging server runs on port 8443.")
    user.configure({"memory": {"backend": "local"}})
    with model_server("--engine", "ollama") as url:  # the quicker engine at writing
        user.declare_model({"baseUrl": url}, id="smollm2", maxTokens=300)
        assert "Summarised 1 session, and renewed" in user.run("memory", "sync").stderr
        reflection = user.run("memory", "reflect", "Which port does staging use?").stdout
    (summary,) = user.state.glob("memories/*/memory_summary.md")
    print(summary.read_text(), reflection, sep="\n")

    assert "8443" in summary.read_text()
    answer, _, sources = reflection.rpartition("\n\n")
    assert "8443" in answer and "8443" in sources
