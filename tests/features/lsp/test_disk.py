"""What language servers are told of the files on disk."""

import asyncio
from contextlib import closing

from omp.features.lsp import disk


def test_a_watched_project_reports_each_change_once(tmp_path, monkeypatch):
    monkeypatch.setattr(disk, "WATCHED_FILES", 1)
    for name in ("top.py", "a/one.py", "b/two.py"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()

    async def scene(watched):
        await watched.changes()
        assert await watched.changes() == {}
        (tmp_path / "top.py").write_text("x")
        (tmp_path / "a/one.py").write_text("x")
        assert await watched.changes() == {"top.py": disk.CHANGED, "a/one.py": disk.CHANGED}
        (tmp_path / "b").rename(tmp_path / "c")
        assert await watched.changes() == {"b/two.py": disk.DELETED, "c/two.py": disk.CREATED}
        (tmp_path / "c/two.py").write_text("x")
        assert await watched.changes() == {"c/two.py": disk.CHANGED}
        assert await watched.changes() == {}

    with closing(disk.Disk(tmp_path, "*.py")) as watched:
        asyncio.run(scene(watched))
