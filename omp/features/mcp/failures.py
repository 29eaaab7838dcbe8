"""Wording the SDK's errors. Each text continues "MCP server NAME: "."""

import shlex

import httpx2
from mcp import types
from mcp.client.oauth import AuthorizationRequiredError, OAuthError, PreRegistrationRequiredError
from mcp.shared.exceptions import ConnectionClosedError, MCPError
from pydantic import ValidationError

from omp.base import http
from omp.base.reporting import explain
from omp.base.text import one_line


def innermost(error: BaseException) -> BaseException:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    if isinstance(error, ConnectionClosedError) and error.__cause__:
        return innermost(error.__cause__)
    return error


def needs_the_user(error: BaseException) -> bool:
    """Whether trying again is pointless."""
    return isinstance(error, AuthorizationRequiredError) or http.is_certificate_error(error)


def is_refusal(error: BaseException, status: int) -> bool:
    """Whether the server said no, as opposed to leaving the outcome open."""
    if type(error) is MCPError:
        return status < 500 and error.code not in (types.CONNECTION_CLOSED, types.PARSE_ERROR)
    return isinstance(error, OAuthError)


def describe(error: BaseException, name: str, status: int = 0) -> str:
    """`status` is that of the HTTP request that failed, if one did."""
    if http.is_certificate_error(error):
        return "its TLS certificate is not trusted. For a private CA, set SSL_CERT_FILE."
    match error:
        case AuthorizationRequiredError(challenge=challenge):
            scopes = challenge.scopes if challenge and challenge.insufficient_scope else ()
            return f"it needs a login. Run `{shlex.join(['omp', 'mcp', 'login', name, *scopes])}`."
        case PreRegistrationRequiredError():
            return f"register omp with {error.issuer} and put the result in oauth.clientId."
        case OAuthError():
            return f"OAuth failed: {_sentence(error)}"
        case httpx2.HTTPStatusError():
            return _refused(error.response.status_code)
        case MCPError() if status in (401, 403, 404, 405) or status >= 500:
            return _refused(status)
        case ConnectionClosedError():
            return "the connection closed."
        case MCPError():
            return f"it answered with an error: {_sentence(error, 2000)}"
        case httpx2.HTTPError() | httpx2.InvalidURL():
            return f"the connection failed: {_sentence(error)} Check its url, and that it is running."
        case ValidationError():
            first = error.errors()[0]
            return f"its answer is not valid MCP ({'.'.join(map(str, first['loc']))}: {first['msg']})."
        case RuntimeError() | ValueError() | ImportError():  # a version or a proxy that the SDK cannot use
            return _sentence(error)
    return explain(error)


def _refused(status: int) -> str:
    if status >= 500:
        return f"it answered with HTTP {status}."
    advice = "Check its headers." if status in (401, 403) else "Check its url."
    return f"it answered with HTTP {status}. {advice}"


def _sentence(error: BaseException, width: int = 300) -> str:
    return f"{one_line(str(error) or type(error).__name__, width).rstrip('.')}."
