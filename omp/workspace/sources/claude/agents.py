"""What the keys of Claude Code's and Cursor's agent files mean here."""

INHERIT = "inherit"
_ROLES = {"haiku": "@smol", "fast": "@smol", "opus": "@slow", "fable": "@slow"}


def model_of(written: str, *, in_other_tool: bool) -> str:
    """A size of model becomes a role, since the user may have no key for its maker."""
    name = written.strip().lower()
    if name == INHERIT:
        return INHERIT
    if not in_other_tool or name.startswith("@") or "/" in name:
        return written
    return next((role for word, role in _ROLES.items() if word in name), "")
