"""OAuth, through the protocol's SDK. Tokens are renewed silently; only a login opens a browser."""

import logging
import os
import ssl
import sys
import threading
import time
import webbrowser
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from urllib.parse import urlsplit

import httpx
import httpx2
from mcp.client import oauth as sdk

from omp.base import http, storage
from omp.base.version import VERSION
from omp.features.mcp.config import Definition, OAuth
from omp.features.mcp.errors import UNTRUSTED, LoginNeeded, ServerError, sentence

ASSERTION_SECONDS = 300

# What matters reaches the user as an error; the SDK's own reports would spoil the screen.
logging.getLogger("mcp").addHandler(logging.NullHandler())


class Account:
    """The user's standing with one server. A challenge is the `WWW-Authenticate` of that server's refusal."""

    def __init__(self, name: str, definition: Definition, folder: Path) -> None:
        self._name = name
        self._url = definition.url
        self._options = definition.oauth
        try:
            app = sdk.OAuthApp(
                "omp",
                store=sdk.FileOAuthStore(storage.make_private_dir(folder), encryption_key=None),
                client_metadata_url=self._options.client_metadata_url or None,
                server_settings={self._url: _settings(self._options)},
                steps=_Steps(self._options),
                http_client_factory=_new_client,
            )
        except ValueError as error:
            raise ServerError(name, f"its oauth settings cannot be used: {error}.") from None
        self._auth = app.auth(self._url, user_id="local")

    async def token(self, rejected: str | None, challenge: str | None) -> tuple[str, float | None]:
        """A token and the time at which it runs out. It is empty if the user has not logged in."""
        with self._worded(challenge):
            if self._options.grant == "authorization_code" and not await self._auth.get_tokens():
                return "", None
            token = await self._auth.get_access_token(
                rejected_token=rejected, challenge=self._read(challenge)
            )
            stored = await self._auth.get_tokens()
            return token, stored.expires_at if stored else None

    async def log_in(self, challenge: str | None, scopes: Sequence[str], tell: Callable[[str], None]) -> None:
        """Send the user to the server's sign-in page, and store the tokens that come back."""
        asked = self._read(challenge)
        if scopes:
            wanted = {"error": "insufficient_scope", "scope": " ".join(scopes)}
            asked = sdk.Challenge(server_url=self._url, params=(asked.params if asked else {}) | wanted)

        async def open_url(url: str) -> None:
            tell(f"Sign in at {url}")
            threading.Thread(target=_browse, args=[url], daemon=True).start()  # some browsers block

        with self._worded(challenge):
            await sdk.authorize_in_browser(self._auth, asked, open_url=open_url)

    def _read(self, challenge: str | None) -> sdk.Challenge | None:
        if challenge is None:
            return None
        refusal = httpx2.Response(401, headers={b"WWW-Authenticate": challenge.encode()})
        return sdk.Challenge.from_response(refusal, self._url)

    @contextmanager
    def _worded(self, challenge: str | None) -> Iterator[None]:
        try:
            yield
        except sdk.AuthorizationRequiredError:
            asked = self._read(challenge)
            scopes = asked.scopes if asked and asked.insufficient_scope else ()
            raise LoginNeeded(self._name, challenge, scopes) from None
        except sdk.PreRegistrationRequiredError as error:
            advice = f"register omp with {error.issuer} and put the result in oauth.clientId."
            raise ServerError(self._name, advice) from None
        except (sdk.OAuthError, ValueError) as error:
            if http.is_certificate_error(error):
                raise ServerError(self._name, UNTRUSTED, lasting=True) from None
            raise ServerError(self._name, f"OAuth failed: {sentence(error)}") from None


def _new_client() -> httpx2.AsyncClient:
    return httpx2.AsyncClient(transport=_Router(), trust_env=False, headers={"User-Agent": f"omp/{VERSION}"})


class _Router(httpx2.AsyncBaseTransport):
    """omp's proxy and CA choices, for the SDK's HTTP library."""

    def __init__(self) -> None:
        self._pools: list[httpx2.AsyncHTTPTransport] = []

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        url = httpx.URL(str(request.url))
        context = http.tls_context() if url.scheme == "https" else ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        self._pools.append(httpx2.AsyncHTTPTransport(verify=context, proxy=http.proxy_for(url)))
        return await self._pools[-1].handle_async_request(request)

    async def aclose(self) -> None:
        for pool in self._pools:
            await pool.aclose()


def _browse(url: str) -> None:
    # Without a display, `webbrowser` would start a text browser on top of the prompt.
    if sys.platform == "darwin" or any(map(os.environ.get, ("BROWSER", "DISPLAY", "WAYLAND_DISPLAY"))):
        webbrowser.open(url)


class _Steps(sdk.OAuthSteps):
    def __init__(self, options: OAuth) -> None:
        self._options = options

    async def discover(self, ctx: sdk.StepContext, /) -> sdk.Discovery:
        """Some older servers misname their issuer.

        The check keeps one party's codes and secrets from going to another. Where every address is at
        the MCP server's own origin there is only one party, and the misnamed issuer is never used.
        """
        try:
            return await super().discover(ctx)
        except sdk.OAuthError as error:
            if error.reason != "issuer_mismatch" or self._options.issuer:
                raise
            lenient = replace(ctx.settings, skip_issuer_metadata_validation=True)
            found = await super().discover(replace(ctx, settings=lenient))
            server = found.authorization_server
            urls = [ctx.server_url, server.issuer, server.authorization_endpoint, server.token_endpoint]
            urls += [server.registration_endpoint, server.revocation_endpoint]
            if len({urlsplit(url)[:2] for url in urls if url}) > 1:
                raise
            return found

    async def get_client(
        self, ctx: sdk.StepContext, discovery: sdk.Discovery, scopes: Sequence[str], /
    ) -> sdk.RegisteredClient:
        """A client that was registered beforehand belongs to the issuer that its first login discovered."""
        if not self._options.client_id:
            return await super().get_client(ctx, discovery, scopes)
        issuer = discovery.authorization_server.issuer
        if ctx.tokens and not self._options.issuer and ctx.tokens.authorization_server.issuer != issuer:
            raise sdk.OAuthError(f"its logins have moved to {issuer}. If that is right, set oauth.issuer")
        return _client(self._options, issuer)


def _settings(options: OAuth) -> sdk.ServerSettings:
    if options.grant == "client_credentials":
        if not (options.client_id and options.issuer):
            raise ValueError("the client_credentials grant needs clientId and issuer")
        client = _client(options, options.issuer)
        return sdk.ServerSettings(client=client, grant=sdk.client_credentials, scopes=options.scopes or ())
    fixed = options.redirect_uri
    if options.callback_port and not fixed:
        fixed = f"http://localhost:{options.callback_port}/callback"
    return sdk.ServerSettings(
        issuer=options.issuer or None,
        scopes=options.scopes,
        redirect_uri=fixed or None,
        allow_fixed_redirect_uri=bool(fixed or options.client_metadata_url),
    )


def _client(options: OAuth, issuer: str) -> sdk.RegisteredClient:
    return sdk.RegisteredClient(
        issuer=issuer,
        client_id=options.client_id,
        client_secret=options.client_secret or None,
        assertion_provider=partial(_assertion, options) if options.private_key else None,
    )


async def _assertion(options: OAuth, audience: str) -> str:
    """Prove the client's identity with its private key (RFC 7523)."""
    import jwt

    now = int(time.time())
    claims = {
        "iss": options.client_id,
        "sub": options.client_id,
        "aud": audience,
        "jti": os.urandom(16).hex(),
    }
    times = {"iat": now, "exp": now + ASSERTION_SECONDS}
    return jwt.encode(claims | times, options.private_key, options.signing_algorithm)
