"""What the model has seen of a file decides whether it may replace it, and whether a read is repeated."""

from omp.features.files.read import UNCHANGED
from tests.support.scripted_model import Reply, call, say

TEXT = "".join(f"line {number} of the file\n" for number in range(1, 101))


def read(path="a", **more):
    return call("read", path=path, **more)


def write(path="a"):
    return call("write", path=path, content="new\n")


def shell(command):
    return call("bash", command=command)


def resumed(user, *calls):
    user.chat(*calls, say("Done."), flags=["-c", "--approval-mode", "yolo"])
    return user.model.requests[-1].results[-len(calls) :]


def test_write_replaces_only_what_was_seen_whole(user):
    edit = {"old_string": "line 7 of", "new_string": "row 7 of"}
    allowed = {
        "whole": [read("whole")],
        "parts": [read("parts", offset=40), read("parts", limit=39)],
        "edited": [read("edited"), call("edit", path="edited", **edit)],
        "sub/cat": [shell("cd sub && cat -n ca*")],
    }
    refused = {
        "never": [],
        "gap": [read("gap", offset=41), read("gap", limit=39)],
        "blind": [call("edit", path="blind", **edit)],
        "head": [shell("head -99 head")],
        "counted": [shell("wc counted; cat counted > /dev/null")],
        "saved": [shell("cat saved"), shell("echo more >> sav''ed")],
    }
    for name in allowed | refused:
        user.write(name, TEXT)
    user.use_tools(*(each for name, calls in (allowed | refused).items() for each in (*calls, write(name))))
    replaced = [name for name in allowed | refused if (user.project / name).read_text() == "new\n"]
    assert replaced == list(allowed)


def test_the_refusal_says_what_to_do_and_a_cut_line_is_not_seen(user):
    user.write("a", TEXT)
    user.write("wide", "x" * 5000)
    never, _, cut = user.use_tools(write(), read("wide"), write("wide"))
    assert "have not read it. Read it first" in never and "not read all of it" in cut


def test_a_file_that_is_empty_or_the_models_own_may_be_replaced(user):
    user.write("empty", "")
    made = shell("cat > made <<E\nmine\nE")
    user.use_tools(write("empty"), made, write("made"), call("write", path="a", content="1"), write())
    assert {(user.project / name).read_text() for name in ("empty", "made", "a")} == {"new\n"}


def test_a_command_that_changed_a_shown_file_does_not_block_an_edit(user):
    user.write("a", TEXT)
    edit = call("edit", path="a", old_string="line 7 of", new_string="x")
    *_, edited, written = user.use_tools(shell("cat a"), shell("sed -i 1d a"), edit, write())
    assert edited.startswith("Changed") and written.startswith("Not written")


def test_what_was_seen_outlasts_a_resume_and_the_users_save_is_noticed(user):
    for name in "ab":
        user.write(name, TEXT)
    user.use_tools(read(), shell("cat b"))
    user.write("b", TEXT + "the user's\n")
    kept, saved = resumed(user, write(), write("b"))
    assert kept.startswith("Changed") and "changed since you read it" in saved


def test_a_repeated_read_is_omitted_only_while_the_first_is_in_the_context(user):
    user.write("a", TEXT)
    first, again, ranged = user.use_tools(read(), read(), read(offset=1))
    assert again == UNCHANGED and ranged == first and "line 100" in first
    assert resumed(user, read()) == [UNCHANGED]
    user.configure({"compaction": {"keepRecentTokens": 1}})
    user.chat(say("A summary."), say("A summary."), prompt="/compact", flags=["-c"])
    assert resumed(user, read()) == [first]
    user.run("chat", "-c", "-p", "/undo")
    assert resumed(user, read()) == [first]
    user.write("a", TEXT.removesuffix("line 100 of the file\n"))
    assert resumed(user, read())[0].endswith("99\tline 99 of the file")


def test_a_write_cannot_count_on_a_read_that_is_sent_with_it(user):
    for name in "abc":
        user.write(name, TEXT)
    made = shell("cat > d <<E\nmine\nE")
    together = [read(), write(), shell("cat b"), write("b"), read("c"), write("c"), made, write("d")]
    reply = Reply(calls=[each.calls[0] for each in together])
    results = user.use_tools(read("c"), reply, write())
    verdicts = [result.split()[0] for result in (*results[2::2], results[-1])]
    assert verdicts == ["Not", "Not", "Changed", "Changed", "Changed"]
    assert (user.project / "b").read_text() == TEXT
