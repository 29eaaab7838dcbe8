import subprocess
import sys
import time

import pytest

from omp.base import paths
from omp.base.project import Project
from omp.workspace import authorship


@pytest.fixture
def project(tmp_path):
    (root := tmp_path / "app").mkdir()
    return Project(root, root)


def save(path, text=""):
    """Apart from the calls around it by more than a tick of the kernel's clock."""
    time.sleep(0.03)
    path.parent.mkdir(exist_ok=True)
    path.write_text(text)
    time.sleep(0.03)
    return path


def test_a_long_record_is_shortened_without_losing_an_author(project, monkeypatch):
    monkeypatch.setattr(authorship, "MAX_RECORD_BYTES", 1000)
    monkeypatch.setattr(authorship, "KEPT_SPANS", 3)
    with authorship.writing(project):
        agents = save(project.root / "agents")
    users = save(project.root / "users")
    time.sleep(0.2)
    for _ in range(50):
        with authorship.writing(project):
            pass
    authorship.Timesheet(project).settle()
    assert authorship.written(project, [agents, users]) == [agents]
    assert next(paths.home().glob("authorship/*")).stat().st_size < 1000


def test_the_call_of_a_killed_omp_ends_when_the_next_one_finds_it(project):
    killed = (
        "import os, sys, pathlib\n"
        "from omp.base.project import Project\n"
        "from omp.workspace import authorship\n"
        "root = pathlib.Path(sys.argv[1])\n"
        "with authorship.writing(Project(root, root)): (root / 'agents').touch(); os._exit(0)"
    )
    subprocess.run([sys.executable, "-c", killed, project.root], check=True)
    authorship.Timesheet(project).settle()
    files = [project.root / "agents", save(project.root / "users")]
    assert authorship.written(project, files) == files[:1]


def test_a_copy_keeps_the_originals_author(project, tmp_path):
    copy = tmp_path / "copy"
    save(project.root / "users", "a")
    with authorship.writing(project):
        save(project.root / "agents", f"#!{project.root}/python")
        users = save(copy / "users", "a")
    agents = save(copy / "agents", f"#!{copy}/python")
    assert authorship.written(project, [users, agents], copy=copy) == [agents]
