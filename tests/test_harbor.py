"""The adapter in real Harbor: it installs omp, solves a task and leaves a valid trajectory."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.harbor import harbor_bin
from tests.support.scripted_model import ScriptedModel, call, say

ROOT = Path(__file__).parent.parent
TASK = {
    "instruction.md": "/app needs a file greeting.txt that says hello.",
    "task.toml": 'version = "1.0"\n',
    "environment/Dockerfile": "FROM debian\n",
    "tests/test.sh": "#!/bin/bash\ngrep -c hello /app/greeting.txt > /logs/verifier/reward.txt\n",
}


@pytest.mark.live
def test_a_task_is_solved_and_measured(tmp_path):
    for name, text in TASK.items():
        (tmp_path / "task" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "task" / name).write_text(text)
    source = shutil.copytree(ROOT, tmp_path / "source", ignore=shutil.ignore_patterns(".*", "tests"))
    download = [sys.executable, "-m", "pip", "download", "--quiet", "--dest", tmp_path / "wheels"]
    subprocess.run([*download, source, "uv", "setuptools"], check=True)
    # Harbor and its model get a network of their own, with only loopback.
    alone = ["unshare", "--map-root-user", "--net", "sh", "-c", 'ip link set lo up && exec "$@"', "sh"]
    subprocess.run(
        [*alone, sys.executable, "-m", "tests.test_harbor", harbor_bin(), tmp_path], cwd=ROOT, check=True
    )

    [trial] = (path.parent for path in tmp_path.glob("jobs/*/*/result.json"))
    result = json.loads((trial / "result.json").read_text())
    assert result["exception_info"] is None
    assert result["verifier_result"]["rewards"] == {"reward": 1}
    assert result["agent_result"]["n_input_tokens"] == 200
    validate = [harbor_bin() / "python", "-m", "harbor.utils.trajectory_validator"]
    subprocess.run([*alone, *validate, trial / "agent/trajectory.json"], check=True)


def run_harbor(programs, folder):
    wheels = f"{folder}/wheels"
    with ScriptedModel() as model:
        model.play([call("bash", command="echo hello > greeting.txt"), say("Done.")])
        inside = {"OPENAI_BASE_URL": model.url, "PIP_NO_INDEX": 1, "PIP_FIND_LINKS": wheels}
        inside |= {"UV_OFFLINE": 1, "UV_FIND_LINKS": wheels}
        command = [
            f"{programs}/harbor",
            "run",
            "--yes",
            "--path",
            f"{folder}/task",
            "--jobs-dir",
            f"{folder}/jobs",
        ]
        command += ["--agent", "omp.harbor:Omp", "--model", "openai/scripted", "--ak", "flags=--max-turns 5"]
        command += [
            "--env",
            "tests.support.harbor_box:Box",
            *(f"--ae={name}={value}" for name, value in inside.items()),
        ]
        env = {"PATH": os.environ["PATH"], "HOME": folder, "PYTHONPATH": str(ROOT), "BOX_WHEELS": wheels}
        subprocess.run(
            command, env=env | {"HARBOR_TELEMETRY": "off", "OPENAI_API_KEY": "scripted-key"}, check=True
        )


if __name__ == "__main__":
    run_harbor(*sys.argv[1:])
