"""Properties of the log under random histories, windows and kill points."""

import asyncio
import os
import tempfile
from pathlib import Path
from unittest import mock

import msgspec
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from omp.agent.frontend import Frontend
from omp.agent.log import context, reader, usage
from omp.agent.log.entries import CompactionEntry, CustomEntry
from omp.agent.log.log import Log, masked
from omp.agent.options import Options
from omp.api.runtime import Runtime
from omp.base import secrets, storage
from omp.base.errors import OmpError
from omp.llm.messages import AssistantMessage, Text, ToolCall, ToolResult, Usage, UserMessage
from tests.support.scripted_model import Reply, say
from tests.support.user import User
from tests.support.windows import assert_paired, limit

PERCENT = st.sampled_from([0, 1, 5, 20, 40, 120])
ROUND = st.tuples(PERCENT, st.lists(PERCENT, min_size=1, max_size=3))
PROMPT = st.tuples(
    st.sampled_from([0, 2, 10, 30]),
    st.lists(ROUND, max_size=4),
    st.sampled_from(["", "", "", "/compact", "/undo"]),
    st.none() | st.floats(0, 1),
)
"""Its size, the sizes in each tool round, a command to follow, and where in all that omp is killed."""


def filler(window, percent):
    return "some wörds of text in a line\n" * (window * percent * 4 // 3000) + "end"


def script(user, window, rounds):
    for said, sizes in rounds:
        paths = [user.write(f"{size}.txt", filler(window, size)) for size in sizes]
        yield Reply([filler(window, said)], [("read", {"path": str(path)}) for path in paths])
    yield say("Done.")


async def converse(user, path, lines):
    session = await Runtime().open(Options(cwd=user.project, resume=path), Frontend())
    log = session.host.log
    try:
        for line in filter(None, lines):
            await session.submit(line)
            assert await session.wait() == "done"
        return log.path, log.messages, usage.totals(log.entries)
    finally:
        await session.close()


@settings(max_examples=12, suppress_health_check=list(HealthCheck))
@given(window=st.integers(8000, 24_000), prompts=st.lists(PROMPT, min_size=2, max_size=5))
def test_requests_fit_and_pair_resuming_equals_living_and_the_file_only_grows(
    model, tmp_path, window, prompts
):
    user = User(Path(tempfile.mkdtemp(dir=tmp_path)).resolve(), model)
    user.declare_model(contextWindow=window)
    path, earlier = None, b""
    with (
        mock.patch.dict(os.environ, user.env, clear=True),
        mock.patch.object(reader, "FIRST_TAIL_BYTES", 500),
    ):
        for number, (size, rounds, command, kill_point) in enumerate(prompts):
            prompt = f"Task {number}. {filler(window, size)}"
            refused = limit(model, window, script(user, window, rounds))
            path, live, totals = asyncio.run(converse(user, path, [prompt, command]))
            assert not refused
            for request in model.requests:
                assert_paired(request.json["messages"])
                assert {"role": "user", "content": prompt} in request.json["messages"]
            resumed = Log.resume(path)
            resumed.close()
            assert resumed.messages == live == context.messages(context.window(reader.read(path).entries))
            assert usage.totals(resumed.entries) == totals
            data = path.read_bytes()
            assert data.startswith(earlier)
            if kill_point is not None and earlier:  # what a kill leaves is some start of what was written
                path.write_bytes(data[: len(earlier) + int((len(data) - len(earlier)) * kill_point)])
            earlier = path.read_bytes()


def prompt(text):
    return UserMessage((Text(text),))


@pytest.fixture
def compacted(tmp_path):
    """A session with a megabyte before its cut."""
    log = Log.create(tmp_path, tmp_path)
    for record in (CustomEntry("a", 1), CustomEntry("a", 2), CustomEntry("a", 3, key="other")):
        log.append(record)
    for _ in range(10):
        log.append(prompt("old " * 25_000))
    state = context.state_of(log.entries)
    kept = log.append(prompt("first kept"))
    log.append(prompt("second kept"))
    log.append(CompactionEntry("Summary", kept.id, 1, carried=tuple(state)))
    path = log.path
    log.close()
    return path


def test_a_resume_reads_only_the_tail_and_keeps_the_latest_state(compacted):
    assert len(reader.read_recent(compacted).entries) < len(reader.read(compacted).entries) - 8
    log = Log.resume(compacted, save=False)
    assert [entry.data for entry in log.entries if isinstance(entry, CustomEntry)] == [2, 3]


def test_records_are_those_of_the_branch_after_a_resume_an_append_and_a_move(compacted):
    log = Log.resume(compacted)
    before = log.leaf
    log.append(CustomEntry("a", 4))
    assert [record.data for record in log.records("a")] == [2, 3, 4] and log.recorded("b") is None
    log.move_to(before)
    log.close()
    assert log.recorded("a") == 3


def test_a_write_that_fails_half_way_does_not_take_the_next_entry_with_it(tmp_path):
    def fill_disk(descriptor, data):
        os.write(descriptor, data[:10])
        raise OSError(28, "No space left on device")

    log = Log.create(tmp_path, tmp_path)
    log.append(prompt("first"))
    with mock.patch.object(storage, "write_all", fill_disk), pytest.raises(OmpError):
        log.append(prompt("lost"))
    log.append(prompt("second"))
    assert [entry.message.typed for entry in reader.read(log.path).entries] == ["first", "second"]
    log.close()


def test_the_disk_is_waited_for_at_a_prompt_and_an_answer_and_never_in_a_round(tmp_path):
    def reply(block):
        return AssistantMessage((block,), "api", "provider", "model", Usage(), "stop")

    log = Log.create(tmp_path, tmp_path)
    syncs = []
    with mock.patch.object(os, "fsync") as fsync:
        for message in (
            prompt("Go."),
            reply(ToolCall("1", "read", {})),
            ToolResult("1", "read", (), False),
            reply(Text("Done.")),
        ):
            log.append(message)
            syncs.append(fsync.call_count)
    log.close()
    assert syncs == [2, 2, 2, 3]  # the first is for the file and for its folder


PIECES = ["a", " ", "\n", "\\", '"', "ghp_" + "a1" * 18, "db.password=x9Kq2mZ7pL4w", "https://u:s3cretpw@h"]


@given(st.lists(st.lists(st.sampled_from(PIECES), max_size=3).map("".join), max_size=4))
def test_looking_at_an_entrys_texts_together_misses_no_key(texts):
    data = {"nested": [{"text": text} for text in texts]}
    assert masked(CustomEntry("a", data)).data == secrets.mask_within(data)


def test_damage_to_the_first_kept_record_loses_that_record_only(compacted):
    compacted.write_bytes(compacted.read_bytes().replace(b'"first kept"', b"\0"))
    log = Log.resume(compacted)
    log.close()
    assert [message.typed for message in log.messages[1:]] == ["second kept"] and log.damaged_lines == [15]


@given(st.lists(st.binary(max_size=20) | st.sampled_from([b'{"type":"message","id":"a"}', b"[]", b"null"])))
def test_no_line_breaks_the_reader(lines):
    damaged = []
    entries = list(reader.parse_entries(lines, damaged))
    assert len(damaged) == sum(bool(line.strip()) for line in lines)
    assert msgspec.json.encode(context.messages(reader.branch_of(entries))) == b"[]"
