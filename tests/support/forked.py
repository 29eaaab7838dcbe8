"""A user whose runs of omp are forked from a process that has done the imports, at a fraction of the cost."""

import multiprocessing
import os
import sys
import tempfile
from pathlib import Path

from tests.support.user import PATIENCE, User, finished

_forks = multiprocessing.get_context("forkserver")
_forks.set_forkserver_preload(
    [
        *("omp.llm.transport", "omp.llm.modelsfile", "omp.llm.dialects.chat_completions", __name__),
        *("omp.cli.config", "omp.cli.memory", "omp.cli.models", "sqlite3", "mcp", "genai_prices.data"),
        *(
            "omp.api.runtime",
            "omp.cli.chat",
            "omp.cli.sessions",
            "omp.frontends.oneshot",
            "omp.workspace.running.shell.effects",
        ),
    ]
)


def _omp(arguments, cwd, env, streams):
    from omp.__main__ import main

    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(env)
    for number, path in enumerate(streams):
        os.dup2(os.open(path, os.O_RDWR | os.O_CREAT), number)
    sys.argv, sys.stdin = ["omp", *arguments], os.fdopen(0)
    main()


class ForkedUser(User):
    def run(self, *arguments, code=0, stdin="", cwd=None, env=None, **options):
        read_at_start = any(name.startswith(("PYTHON", "LC_", "TZ")) for name in self.env | (env or {}))
        if options or read_at_start or "OMP_UNDER_TEST" in os.environ:
            return super().run(*arguments, code=code, stdin=stdin, cwd=cwd, env=env, **options)
        with tempfile.TemporaryDirectory() as folder:
            streams = [Path(folder, name) for name in ("stdin", "stdout", "stderr")]
            streams[0].write_text(stdin)
            setting = (list(map(str, arguments)), cwd or self.project, self.env | (env or {}), streams)
            process = _forks.Process(target=_omp, args=setting)
            process.start()
            process.join(PATIENCE)
            process.kill()
            stdout, stderr = (path.read_text() for path in streams[1:])
        return finished(arguments, process.exitcode, stdout, stderr, expected=code)
