"""A Harbor environment on bubblewrap, which stands in for Docker. Harbor's own Python imports this."""

import asyncio
import os
import shutil
import tempfile
from pathlib import Path

from harbor.environments.base import BaseEnvironment, ExecResult
from harbor.environments.capabilities import EnvironmentCapabilities

SYSTEM = (
    "/usr",
    "/bin",
    "/sbin",
    "/lib",
    "/lib64",
    "/etc",
    os.environ.get("BOX_WHEELS", "/none"),
)


class Box(BaseEnvironment):
    capabilities = EnvironmentCapabilities()

    @staticmethod
    def type():
        return "bubblewrap"

    def _validate_definition(self):
        pass

    async def start(self, force_build):
        self._root = Path(tempfile.mkdtemp())
        for name in ("app", "tmp", "root", "logs/agent", "logs/verifier", "logs/artifacts"):
            (self._root / name).mkdir(parents=True)

    async def stop(self, delete):
        shutil.rmtree(self._root)

    async def upload_file(self, source_path, target_path):
        shutil.copy(source_path, f"{self._root}{target_path}")

    async def upload_dir(self, source_dir, target_dir):
        shutil.copytree(source_dir, f"{self._root}{target_dir}", dirs_exist_ok=True)

    async def download_file(self, source_path, target_path):
        shutil.copy(f"{self._root}{source_path}", target_path)

    async def download_dir(self, source_dir, target_dir):
        shutil.copytree(f"{self._root}{source_dir}", target_dir, dirs_exist_ok=True)

    async def exec(self, command, cwd=None, env=None, timeout_sec=None, user=None):
        mounts = [word for folder in SYSTEM for word in ("--ro-bind-try", folder, folder)]
        box = [
            "bwrap",
            "--bind",
            self._root,
            "/",
            *mounts,
            "--dev",
            "/dev",
            "--proc",
            "/proc",
            "--chdir",
            cwd or "/app",
        ]
        variables = {"PATH": "/usr/bin:/bin", "HOME": "/root", **(self._merge_env(env) or {})}
        pipe = asyncio.subprocess.PIPE
        child = await asyncio.create_subprocess_exec(
            *box, "bash", "-c", command, env=variables, stdout=pipe, stderr=pipe
        )
        stdout, stderr = await child.communicate()
        return ExecResult(stdout=stdout.decode(), stderr=stderr.decode(), return_code=child.returncode)
