"""How omp runs git for its own ends."""

GIT = (
    "git",
    *("-c", "safe.bareRepository=explicit"),
    *("-c", "core.fsmonitor=false"),
    *("-c", "core.hooksPath=/dev/null"),
)
"""So that no repository, not even a bare one inside a clone, can name a program for git to run."""
