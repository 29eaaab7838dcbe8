"""How a server's failure reaches the user and the model. Each reason continues "MCP server NAME: "."""

import shlex
from collections.abc import Sequence
from typing import Any

from omp.base import secrets
from omp.base.errors import OmpError
from omp.base.text import one_line

UNTRUSTED = "its TLS certificate is not trusted. For a private CA, set SSL_CERT_FILE."


class ServerError(OmpError):
    def __init__(
        self, server: str, reason: str, *, may_have_run: bool = False, lasting: bool = False
    ) -> None:
        self.reason = secrets.mask(reason)
        super().__init__(f"MCP server {server}: {self.reason}")
        self.may_have_run = may_have_run
        """The request went out, and nothing says what became of it."""
        self.lasting = lasting
        """Only the user can remove the cause."""


class NotDelivered(ServerError):
    """The connection is gone and the server has not read the request, so sending it again is safe."""


class Refused(ServerError):
    """The server answered with a JSON-RPC error, an HTTP error status, or both."""

    def __init__(self, server: str, error: Any, status: int = 0) -> None:
        fields = error if isinstance(error, dict) else {"message": error}
        self.code = fields.get("code")
        self.status = status
        if status in (401, 403):
            reason = f"it answered with HTTP {status}. Check its headers."
        elif status in (404, 405):
            reason = f"it answered with HTTP {status}. Check its url."
        elif status and not error:
            reason = f"it answered with HTTP {status}."
        else:
            reason = f"it answered with an error: {sentence(fields.get('message') or error, 2000)}"
        super().__init__(server, reason, may_have_run=status >= 500)


class LoginNeeded(ServerError):
    def __init__(self, server: str, challenge: str | None, scopes: Sequence[str] = ()) -> None:
        command = shlex.join(["omp", "mcp", "login", server, *scopes])
        super().__init__(server, f"it needs a login. Run `{command}`.", lasting=True)
        self.challenge = challenge
        """The refusal's `WWW-Authenticate`, which says where to log in. `None` if nothing was sent."""


def sentence(cause: object, width: int = 300) -> str:
    return f"{one_line(secrets.mask(str(cause)) or type(cause).__name__, width).rstrip('.')}."
