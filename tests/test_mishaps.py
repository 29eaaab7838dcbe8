import os
import shutil
import signal
import subprocess
import time

import pytest

from tests.support.scripted_model import call, say
from tests.support.user import OMP, eventually, is_running

YOLO = ["--approval-mode", "yolo"]


def results(user):
    messages = [entry["message"] for entry in user.entries() if entry["type"] == "message"]
    return [message["content"][0]["text"] for message in messages if message["role"] == "toolResult"]


@pytest.mark.parametrize("path", [":", ".", "{project}"])
def test_a_clones_modules_are_never_imported(user, path):
    for name in ("yaml", "click", "msgspec", "asyncio", "brotli"):
        user.write(f"{name}.py", "open('imported', 'w')")
    done = user.chat(say("Hi."), env={"PYTHONPATH": path.format(project=user.project)})
    assert done.stdout == "Hi.\n" and not (user.project / "imported").exists()


def test_a_closed_terminal_ends_the_session_in_good_order(user, model):
    user.configure({"hooks": [{"event": "session_end", "command": f"sleep 0.2; touch {user.root}/ended"}]})
    model.play([call("bash", command="echo started; echo $$ > pid; sleep 60")])
    terminal = user.repl(*YOLO, "go")
    command = eventually(
        lambda: (user.project / "pid").exists() and (user.project / "pid").read_text().strip()
    )
    omp = terminal.child.pid
    terminal.child.ptyproc.fileobj.close()
    os.kill(omp, signal.SIGHUP)  # as the shell does, after the kernel
    eventually(lambda: not is_running(omp))
    assert not is_running(command) and (user.root / "ended").exists()
    assert "Interrupted" in results(user)[0] and not list(user.state.glob("logs/*"))


def test_time_spent_stopped_does_not_count_towards_a_timeout(user, model):
    model.play([call("bash", command="touch started; sleep 0.5; echo done", timeout=2), say("Done.")])
    process = user.start("chat", *YOLO, "-p", "Go")
    eventually((user.project / "started").exists)
    process.send_signal(signal.SIGSTOP)
    time.sleep(2.1)
    process.send_signal(signal.SIGCONT)
    process.communicate(timeout=30)
    assert results(user) == ["done"]


def test_a_start_in_a_deleted_folder_goes_to_the_root_or_names_it(user, model):
    def run_in_deleted(folder):
        folder.mkdir()
        script = f'cd {folder}; rmdir {folder}; export PWD; exec "$0" chat -p Go'
        return subprocess.run(["bash", "-c", script, OMP], env=user.env, capture_output=True, text=True)

    model.play([say("Hi.")])
    inside = run_in_deleted(user.project / "gone")
    assert inside.stdout == "Hi.\n" and f"starts in {user.project}" in inside.stderr
    outside = run_in_deleted(user.root / "gone")
    assert outside.returncode == 1 and f"{user.root}/gone has been deleted" in outside.stderr


def test_a_call_for_a_deleted_folder_does_not_run_in_another(user):
    folder = user.write("sub/a", "").parent
    keep = user.write("keep", "")
    commands = [f"rm -r {folder}", "rm -f *", "pwd"]
    _, refused, where = user.use_tools(*(call("bash", command=each) for each in commands), cwd=folder)
    assert f"{folder} has been deleted" in refused and keep.exists()
    assert where == str(user.project)


@pytest.mark.parametrize("locale", ["C", "latin1"])
def test_any_script_works_in_a_locale_that_is_not_utf8(user, model, locale):
    env = {"LC_ALL": locale, "PYTHONUTF8": "0"}
    if locale == "latin1":
        if not shutil.which("localedef"):
            pytest.skip("no way to make a locale")
        subprocess.run(
            ["localedef", "-c", "-i", "C", "-f", "ISO-8859-1", user.root / locale], capture_output=True
        )
        env["LOCPATH"] = str(user.root)
    calls = call("write", path="日本 é.txt", content="語"), call("bash", command="cat '日本 é.txt'; ls")
    done = user.chat(*calls, say("完了"), prompt="é 語", flags=YOLO, env=env)
    assert done.stdout == "完了\n" and results(user)[1] == "語日本 é.txt"
    assert "é 語" in model.requests[0].text
