"""omp as an agent of Harbor, which runs benchmarks in containers. docs/benchmarks.md says how.

Harbor imports this module in its own environment, so it uses nothing of omp but the files of the checkout.
"""

import json
import shlex
import shutil
import tempfile
from pathlib import Path
from typing import Any

from harbor.agents.agent_auth_resolution import ModelConnectionSpec
from harbor.agents.capabilities import AgentCapabilities
from harbor.agents.installed.base import BaseInstalledAgent, with_prompt_template
from harbor.environments.base import BaseEnvironment
from harbor.models.agent.context import AgentContext

CHECKOUT = Path(__file__).parent.parent
SOURCES = ("omp", "man", "completions", "setup.cfg", "pyproject.toml", "README.md")
PLACE = "/installed-agent"
PROGRAM = f"{PLACE}/venv/bin/omp"
PROVIDER_NAMES = {"together_ai": "together", "fireworks_ai": "fireworks"}
"""Harbor's, where omp's differ."""

LASTING_SERVERS = "Your jobs end with this run. If a server must outlast it, detach that with `setsid`."

# uv brings a Python of its own where the container's is too old.
INSTALL = f"""
set -e
python3 -m venv {PLACE}/uv
{PLACE}/uv/bin/pip install --quiet uv
export UV_PYTHON_INSTALL_DIR={PLACE}/python
{PLACE}/uv/bin/uv venv --quiet --no-project --python '>=3.11' {PLACE}/venv
{PLACE}/uv/bin/uv pip install --quiet --no-config --compile-bytecode --python {PLACE}/venv {PLACE}/source
"""


class Omp(BaseInstalledAgent):
    capabilities = AgentCapabilities(atif=True, resume=True)
    MODEL_CONNECTION = ModelConnectionSpec()

    def __init__(self, *arguments: Any, flags: str = "", **options: Any) -> None:
        """`flags` are more for `omp chat`."""
        super().__init__(*arguments, **options)
        self._flags = shlex.split(flags)

    @staticmethod
    def name() -> str:
        return "omp"

    def get_version_command(self) -> str:
        return f"{PROGRAM} --version"

    def parse_version(self, stdout: str) -> str:
        return stdout.split()[-1]

    async def install(self, environment: BaseEnvironment) -> None:
        if not (CHECKOUT / "setup.cfg").is_file():
            raise RuntimeError(
                "Run Harbor in omp's checkout, with PYTHONPATH=.: that source is what is installed."
            )
        await self.ensure_system_dependencies(environment, ("bash", "git", "ripgrep"))
        if (await environment.exec("python3 -c 'import ensurepip'")).return_code:
            await self.ensure_system_dependencies(environment, ("python3", "python_venv"))
        with tempfile.TemporaryDirectory() as folder:
            source = shutil.copytree(CHECKOUT, Path(folder, "source"), ignore=_not_source)
            await environment.upload_dir(source, f"{PLACE}/source")
        await self.exec_as_root(environment, INSTALL)

    @with_prompt_template
    async def run(self, instruction: str, environment: BaseEnvironment, context: AgentContext) -> None:
        logs = self.environment_logs_dir
        env = {**self.model_connection.env, "OMP_HOME": f"{logs}/state", "OMP_UNDO_ENABLED": "false"}
        # The container is the sandbox. The heading keeps a task that starts with a path from being a command.
        chat = [PROGRAM, "chat", "--json", "--approval-mode", "yolo", *self._model_flags()]
        chat += ["--append-system-prompt", LASTING_SERVERS, *self._flags]
        if self._resume:
            chat.append("--continue")
        chat += ["--", f"Task:\n{instruction}"]
        export = (
            f'{PROGRAM} sessions export "$(ls -t "$OMP_HOME"/sessions/*/*.jsonl | head -1)" --format atif'
        )
        try:
            await self.exec_as_agent(
                environment, f"{shlex.join(chat)} < /dev/null > {logs}/events.jsonl", env
            )
        finally:  # a run that failed or ran out of time has a trajectory too
            await environment.exec(f"{export} > {logs}/trajectory.json; chmod -R a+rX {logs}", env=env)

    def populate_context_post_run(self, context: AgentContext) -> None:
        try:
            totals = json.loads((self.logs_dir / "trajectory.json").read_bytes())["final_metrics"]
        except (OSError, ValueError, KeyError):
            return  # the run ended before its first message
        context.n_input_tokens = totals.get("total_prompt_tokens")
        context.n_cache_tokens = totals.get("total_cached_tokens")
        context.n_output_tokens = totals.get("total_completion_tokens")
        context.cost_usd = totals.get("total_cost_usd")

    def _model_flags(self) -> list[str]:
        if not self.model_name:
            return []
        provider, slash, name = self.model_name.partition("/")
        return ["--model", PROVIDER_NAMES.get(provider, provider) + slash + name]


def _not_source(folder: str, names: list[str]) -> list[str]:
    if Path(folder) == CHECKOUT:
        return [name for name in names if name not in SOURCES]
    return ["__pycache__"]
