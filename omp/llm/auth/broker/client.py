"""Taking keys from a broker, and telling it of blocks."""

import asyncio
import time
from base64 import urlsafe_b64encode
from contextlib import suppress
from hashlib import sha256
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec

from omp.base import paths, secrets, storage
from omp.base.errors import OmpError
from omp.base.ids import now_ms
from omp.base.text import one_line
from omp.llm.auth import keystore
from omp.llm.auth.broker import wire
from omp.llm.auth.sources import Commands, written_value
from omp.llm.providers import is_address

if TYPE_CHECKING:
    from cryptography.fernet import Fernet

FRESH_SECONDS = 3600  # for which a snapshot stands in for a broker that is down
ASK_AGAIN_SECONDS = 5
OUTAGE_SECONDS = 60  # between tries, if they keep the user waiting
PATIENCE_SECONDS = 10
HASTE_SECONDS = 2  # when the answer can be done without
MAX_ANSWER_BYTES = 16 << 20


class Refused(OmpError):
    """The broker is there, and does not accept the token."""


class Broker:
    def __init__(self, url: str, token_source: str) -> None:
        self.url = url.strip().rstrip("/")
        self.snapshot: wire.Snapshot | None = None
        """With its times by this machine's clock."""
        self.taken_at = 0.0
        self.failure = ""
        """Why the broker did not answer the last time."""
        self._token_source = token_source.strip()
        self._commands = Commands()
        self._ask_again_at = 0.0
        self._asking = asyncio.Lock()

    @property
    def problem(self) -> str:
        return "" if self.snapshot else self.failure

    def keys_of(self, provider: str) -> list[str]:
        return [entry.credential.key for entry in self._entries(provider)]

    def block_on(self, provider: str, key: str) -> keystore.KeyBlock | None:
        """A block with a scope concerns one of oh-my-pi's subscription meters, and not the key."""
        for entry in self._entries(provider, key):
            for block in entry.blocks:
                if not block.block_scope:
                    times = int(block.blocked_until_ms), int(block.updated_at_ms)
                    return keystore.KeyBlock(keystore.key_id(key), f"{provider}:api_key", "", *times)
        return None

    async def refresh(self, *, at_once: bool = False) -> None:
        """A failure is noted rather than raised: the model in use may need no key of the broker's."""
        async with self._asking:
            started = time.time()
            if started < self._ask_again_at and not at_once:
                return
            try:
                await self._fetch()
                self.failure = ""
            except OmpError as error:
                self.failure = str(error)
                if isinstance(error, Refused):
                    self.taken_at = 0
                    with suppress(OSError):
                        self._cache().unlink()
            if time.time() - self.taken_at > FRESH_SECONDS:
                self.snapshot = None
            hangs = self.failure and time.time() - started >= HASTE_SECONDS
            self._ask_again_at = time.time() + (OUTAGE_SECONDS if hangs else ASK_AGAIN_SECONDS)

    async def block(self, provider: str, key: str, seconds: float) -> None:
        """If the broker does not hear of it, the others only find out for themselves."""
        for entry in self._entries(provider, key):
            assert self.snapshot
            its_now = self.snapshot.generated_at + (time.time() - self.taken_at) * 1000
            block = wire.Block(f"{entry.provider}:api_key", "", int(its_now + seconds * 1000), int(its_now))
            with suppress(OmpError):
                await self._ask("POST", f"/v1/credential/{entry.id}/block", block, HASTE_SECONDS)

    async def upload(self, provider: str, key: str) -> None:
        upload = wire.Upload(wire.wire_name(provider), wire.Credential("api_key", key))
        await self._ask("POST", "/v1/credential", upload)

    async def disable(self, provider: str, key: str) -> None:
        for entry in self._entries(provider, key):
            await self._ask("POST", f"/v1/credential/{entry.id}/disable", wire.Disabling("logged out"))

    def _entries(self, provider: str, key: str | None = None) -> list[wire.SnapshotEntry]:
        """Subscription logins are passed over: their providers forbid other programs to use them."""
        return [
            entry
            for entry in (self.snapshot.credentials if self.snapshot else ())
            if wire.own_name(entry.provider) == provider
            and entry.credential.type == "api_key"
            and key in (None, entry.credential.key)
        ]

    async def _fetch(self) -> None:
        cipher = _cipher(self.url, await self._token())
        if self.snapshot is None:
            self._recall(cipher)
        patience = HASTE_SECONDS if self.snapshot else PATIENCE_SECONDS
        answer = await self._ask("GET", "/v1/snapshot", seconds=patience)
        try:
            self._adopt(answer, time.time())
        except msgspec.DecodeError as error:
            raise OmpError(f"{self.url} did not answer as a credential broker does ({error}).") from None
        with suppress(OSError, OmpError):
            storage.write_private(self._cache(), cipher.encrypt(answer))

    def _recall(self, cipher: "Fernet") -> None:
        from cryptography.fernet import InvalidToken

        with suppress(OSError, InvalidToken, msgspec.DecodeError):
            sealed = self._cache().read_bytes()
            self._adopt(cipher.decrypt(sealed, FRESH_SECONDS), cipher.extract_timestamp(sealed))

    def _adopt(self, answer: bytes, taken_at: float) -> None:
        snapshot = msgspec.json.decode(answer, type=wire.Snapshot)
        snapshot.generated_at = snapshot.server_now_ms  # stays by the broker's clock
        lead = snapshot.server_now_ms - taken_at * 1000
        for entry in snapshot.credentials:
            secrets.register(entry.credential.key)
            for block in entry.blocks:
                block.blocked_until_ms -= lead
                block.updated_at_ms = max(block.updated_at_ms - lead, 0)
            entry.blocks = [block for block in entry.blocks if block.blocked_until_ms > now_ms()]
        self.snapshot = snapshot
        self.taken_at = taken_at

    def _cache(self) -> Path:
        """In omp's own folder, which sandboxed commands cannot read."""
        return paths.home() / "auth-broker" / f"{sha256(self.url.encode()).hexdigest()[:16]}.v1"

    async def _token(self, rejected: str | None = None) -> str:
        source = self._token_source
        if source.startswith("!"):
            return await self._commands.key(source, "the credential broker", rejected)
        try:
            token = written_value(source) if source else storage.read_text(wire.token_file()).strip()
        except OSError:
            token = ""
        if not (token and token.isascii() and token.isprintable()):
            raise OmpError(
                f"The credential broker at {self.url} needs its token. Export OMP_AUTH_BROKER_TOKEN; "
                "`omp models broker token` prints it on the broker's host."
            )
        secrets.register(token)
        return token

    async def _ask(
        self, method: str, path: str, body: object = None, seconds: float = PATIENCE_SECONDS
    ) -> bytes:
        if not is_address(self.url):
            raise OmpError("auth.broker.url must be an address, such as http://127.0.0.1:8765.")
        token = await self._token()
        status, answer = await _send(method, self.url, path, token, body, seconds)
        if status == 401 and (renewed := await self._token(rejected=token)) != token:
            status, answer = await _send(method, self.url, path, renewed, body, seconds)
        if status in (401, 403):
            raise Refused(f"The credential broker at {self.url} rejects the token. Get its present one.")
        if status != 200 or len(answer) > MAX_ANSWER_BYTES:
            said = one_line(secrets.mask(answer[:1000].decode(errors="replace")), 120)
            raise OmpError(f"The credential broker at {self.url} answered {status}: {said}")
        return answer


async def _send(
    method: str, url: str, path: str, token: str, body: object, seconds: float
) -> tuple[int, bytes]:
    import httpx  # the costliest import of all

    from omp.base import http

    headers = {"Authorization": f"Bearer {token}"}
    try:
        async with (
            asyncio.timeout(seconds),
            http.new_client() as client,
            client.stream(method, url + path, json=msgspec.to_builtins(body), headers=headers) as response,
        ):
            return response.status_code, await http.read_past(response, MAX_ANSWER_BYTES)
    except (TimeoutError, httpx.HTTPError, httpx.InvalidURL) as error:
        cause = "Its certificate is not trusted." if http.is_certificate_error(error) else "Is it running?"
        raise OmpError(f"Cannot reach the credential broker at {url}. {cause}") from None


def _cipher(url: str, token: str) -> "Fernet":
    """Without the token, a saved snapshot gives nothing away."""
    from cryptography.fernet import Fernet

    return Fernet(urlsafe_b64encode(sha256(f"{url}\n{token}".encode()).digest()))
