import pytest

from omp.workspace.entrypoints import of_command


@pytest.mark.parametrize(
    ("command", "scripts"),
    [
        ("./tools/a.sh data.txt", ["tools/a.sh"]),
        ("X=1 timeout 5 python3 -u b.py data.txt >> data.txt", ["b.py"]),
        ('jq . data.txt | "$OMP_PROJECT/tools/a.sh" && node b.py', ["tools/a.sh", "b.py"]),
        ("cd tools; sh a.sh", ["tools/a.sh"]),
        ("bash -lc 'python -m b'", ["b.py"]),
        ("# it's a comment\necho $(./b.py)\nsh < tools/a.sh", ["b.py", "tools/a.sh"]),
        ("make lint", ["Makefile"]),
        ("ruff check b.py; python -c 'pass' > data.txt", []),
        ("python -c \"open('data.txt')\" 'open", []),
    ],
)
def test_scripts_count_and_data_does_not(tmp_path, command, scripts):
    (tmp_path / "tools").mkdir()
    for name in ("tools/a.sh", "b.py", "data.txt", "Makefile"):
        (tmp_path / name).touch()
    assert {path.stat().st_ino for path in of_command(command, tmp_path)} == {
        (tmp_path / name).stat().st_ino for name in scripts
    }
