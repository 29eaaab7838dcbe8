from tests.support.scripted_model import call, say

YOLO = ["--approval-mode", "yolo"]


def test_a_failing_call_that_is_repeated_is_pointed_out_and_then_ends_the_run(user, model):
    model.respond = lambda request: call("bash", command="echo took $RANDOM ms; false")
    assert "without progress" in user.chat(flags=YOLO, code=1).stderr
    assert len(model.requests) == 7 and "You are repeating" in model.requests[4].text


def test_a_circle_of_several_calls_ends_too(user, model):
    model.respond = lambda request: call("nothing") if len(request.results) % 2 else call("todo", todos=[])
    assert "without progress" in user.chat(code=1).stderr
    assert len(model.requests) < 12


def test_the_same_test_after_each_new_edit_is_progress(user):
    rounds = ([call("write", path=f"{n}.py", content="x"), call("read", path="missing")] for n in range(8))
    user.use_tools(*(each for pair in rounds for each in pair))
    assert "You are repeating" not in user.model.requests[-1].text


def test_one_prompt_starts_only_so_many_subagents_at_all_depths(user, model):
    user.configure({"task": {"maxPerPrompt": 6}})
    model.respond = lambda request: (
        say("Done.") if request.results else call("task", tasks=[{"task": "Go."}] * 3)
    )
    user.chat()
    assert len(list(user.state.glob("sessions/*/*/**/*.jsonl"))) == 6
    assert any("task.maxPerPrompt" in request.text for request in model.requests)
