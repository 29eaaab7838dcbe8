"""Settings of the sandbox."""

from typing import Literal

from omp.base.settings.setting import Setting

SANDBOX_ENABLED = Setting[bool](
    "sandbox.enabled", True, "In `write` mode, run commands in a sandbox instead of asking about them."
)
SANDBOX_BACKEND = Setting[Literal["auto", "bubblewrap", "srt"]](
    "sandbox.backend", "auto", "What enforces the sandbox. `auto` takes bubblewrap, or else srt."
)
SANDBOX_READ = Setting[list[str]]("sandbox.read", [], "More paths that sandboxed commands may read.")
SANDBOX_WRITE = Setting[list[str]]("sandbox.write", [], "More folders that sandboxed commands may change.")
SANDBOX_NETWORK = Setting[list[str]](
    "sandbox.network",
    [],
    "Hosts that sandboxed commands reach unasked: `example.com`, `*.example.org`, `localhost:5432`.",
)
