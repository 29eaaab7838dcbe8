"""The HTTP proxy through which sandboxed commands reach the hosts that the user has granted.

It sees names and ports only: TLS runs from end to end.
"""

import asyncio
import socket
from collections.abc import Awaitable, Callable
from contextlib import suppress
from http import HTTPStatus
from urllib.parse import SplitResult, urlsplit

import h11

from omp.workspace.running.sandbox import dialer, hosts, relay
from omp.workspace.running.sandbox.hosts import Destination, Gate

READ_BYTES = 1 << 16
OWN_HEADERS = (b"connection", b"keep-alive", b"proxy-connection", b"proxy-authorization")
LocalDialer = Callable[[int], Awaitable[socket.socket]]


class Refusal(Exception):
    def __init__(self, status: HTTPStatus, text: str) -> None:
        self.status = status
        self.text = text


class Proxy:
    def __init__(self, gate: Gate, dial_local: LocalDialer) -> None:
        """`dial_local` connects to a port of what commands know as localhost, and sees to its grant."""
        self._gate = gate
        self._dial_local = dial_local

    async def serve(self, client: socket.socket) -> None:
        """One request for each connection, so that a second cannot ride on the grant of the first."""
        incoming = h11.Connection(h11.SERVER)
        try:
            request = await _next_event(incoming, client)
            if not isinstance(request, h11.Request):
                return
            if request.method == b"CONNECT":
                await self._tunnel(request, incoming, client)
            else:
                await self._forward(request, incoming, client)
        except Refusal as refusal:
            await _refuse(client, refusal)
        except (h11.ProtocolError, ValueError) as error:
            await _refuse(client, Refusal(HTTPStatus.BAD_REQUEST, f"This is not valid HTTP: {error}"))

    async def _tunnel(self, request: h11.Request, incoming: h11.Connection, client: socket.socket) -> None:
        loop = asyncio.get_running_loop()
        destination = _destination(request.target.decode(), 443)
        server, proxy = await self._open("https", destination)
        with server:
            early = await self._tunnel_through(proxy, request.target, server) if proxy else b""
            await loop.sock_sendall(client, b"HTTP/1.1 200 Connection established\r\n\r\n" + early)
            await loop.sock_sendall(server, incoming.trailing_data[0])
            await relay.join(client, server)

    async def _tunnel_through(self, proxy: SplitResult, target: bytes, server: socket.socket) -> bytes:
        """Returns what has already arrived from the far end."""
        outgoing = h11.Connection(h11.CLIENT)
        headers = [(b"Host", target), *dialer.credentials(proxy)]
        await _send(outgoing, server, h11.Request(method="CONNECT", target=target, headers=headers))
        await _send(outgoing, server, h11.EndOfMessage())
        answer = await _next_event(outgoing, server)
        status = answer.status_code if isinstance(answer, h11.Response) else 0
        if status // 100 != 2:
            raise self._failure(HTTPStatus.BAD_GATEWAY, target.decode(), f"your own proxy answered {status}")
        return outgoing.trailing_data[0]

    async def _forward(self, request: h11.Request, incoming: h11.Connection, client: socket.socket) -> None:
        url = urlsplit(request.target.decode())
        if url.scheme != "http":
            raise Refusal(HTTPStatus.BAD_REQUEST, "This is a proxy. It takes CONNECT and http:// addresses.")
        authority = url.netloc.rpartition("@")[2]
        path = url._replace(scheme="", netloc="", path=url.path or "/").geturl()
        server, proxy = await self._open("http", _destination(authority, 80))
        headers = [(b"Host", authority.encode()), (b"Connection", b"close")]
        headers += [
            pair for pair in request.headers.raw_items() if pair[0].lower() not in (b"host", *OWN_HEADERS)
        ]
        if proxy:
            headers += dialer.credentials(proxy)
            path = f"http://{authority}{path}"
        with server:
            outgoing = h11.Connection(h11.CLIENT)
            await _send(outgoing, server, h11.Request(method=request.method, target=path, headers=headers))
            upload = asyncio.create_task(_upload(incoming, client, outgoing, server))
            try:
                await _download(outgoing, server, client)
            finally:
                upload.cancel()
                await asyncio.wait([upload])

    async def _open(self, scheme: str, destination: Destination) -> tuple[socket.socket, SplitResult | None]:
        label = destination.label
        if hosts.is_barred(destination.host):
            raise self._failure(
                HTTPStatus.FORBIDDEN, label, "no grant opens a link-local or metadata address"
            )
        try:
            proxy = None if destination.is_local else dialer.users_proxy(scheme, destination)
            if destination.is_local or (proxy is None and dialer.is_this_machine(destination.host)):
                return await self._dial_local(destination.port), None
            if not await self._gate.admits(destination):
                raise Refusal(
                    HTTPStatus.FORBIDDEN, f"{label} is not granted; see the setting sandbox.network."
                )
            return await dialer.connect(destination, proxy, self._gate), proxy
        except dialer.Barred as error:
            raise self._failure(HTTPStatus.FORBIDDEN, label, str(error)) from None
        except OSError as error:
            raise self._failure(HTTPStatus.BAD_GATEWAY, label, dialer.describe(error)) from None

    def _failure(self, status: HTTPStatus, label: str, cause: str) -> Refusal:
        """Few programs show what a proxy answers, so the command's result says it too."""
        text = f"{label} was not reached: {cause}."
        self._gate.explain(text)
        return Refusal(status, text)


def environment(port: int) -> dict[str, str]:
    """The variables that send programs to the proxy."""
    url = f"http://127.0.0.1:{port}"
    direct = "localhost,127.0.0.1,::1"
    variables = {"http_proxy": url, "https_proxy": url, "no_proxy": direct}
    variables |= {name.upper(): value for name, value in variables.items()}
    return variables | {"NODE_USE_ENV_PROXY": "1", "YARN_HTTP_PROXY": url, "YARN_HTTPS_PROXY": url}


def with_proxy(env: dict[str, str], port: int) -> dict[str, str]:
    """Java heeds no variable, so its build tools are given properties."""
    java = " ".join(f"-D{kind}.proxyHost=127.0.0.1 -D{kind}.proxyPort={port}" for kind in ("http", "https"))
    maven = f"{java} -Daether.connector.http.useSystemProperties=true"
    options = {"MAVEN_OPTS": maven, "GRADLE_OPTS": java}
    amended = {name: f"{env.get(name, '')} {value}".lstrip() for name, value in options.items()}
    return env | environment(port) | amended


def _destination(authority: str, default_port: int) -> Destination:
    parsed = hosts.split(authority)
    if parsed is None or "*" in authority or "/" in authority or len(authority) > 260:
        raise Refusal(HTTPStatus.BAD_REQUEST, "That is not the name of a host.")
    host, port = parsed
    return Destination(hosts.canonical(host), port or default_port)


async def _upload(
    incoming: h11.Connection, client: socket.socket, outgoing: h11.Connection, server: socket.socket
) -> None:
    """Pass the request's body on. A client that breaks off ends the exchange."""
    with suppress(OSError, h11.ProtocolError):
        while isinstance(event := await _next_event(incoming, client), h11.Data):
            await _send(outgoing, server, event)
        await _send(outgoing, server, h11.EndOfMessage())
        return
    with suppress(OSError):
        server.shutdown(socket.SHUT_RDWR)


async def _download(outgoing: h11.Connection, server: socket.socket, client: socket.socket) -> None:
    loop = asyncio.get_running_loop()
    while isinstance(head := await _next_event(outgoing, server), h11.InformationalResponse):
        await loop.sock_sendall(client, b"HTTP/1.1 %d %b\r\n\r\n" % (head.status_code, head.reason))
    if not isinstance(head, h11.Response):
        raise ConnectionResetError
    lines = [b"HTTP/1.1 %d %b" % (head.status_code, head.reason), b"Connection: close"]
    lines += [b"%b: %b" % pair for pair in head.headers.raw_items() if pair[0].lower() not in OWN_HEADERS]
    await loop.sock_sendall(client, b"\r\n".join(lines) + b"\r\n\r\n" + outgoing.trailing_data[0])
    await relay.pump(server, client)


async def _refuse(client: socket.socket, refusal: Refusal) -> None:
    body = f"omp's sandbox: {refusal.text}\n".encode()
    head = (
        f"HTTP/1.1 {refusal.status.value} {refusal.status.phrase}\r\nContent-Type: text/plain\r\n"
        f"Content-Length: {len(body)}\r\nConnection: close\r\n\r\n"
    )
    await asyncio.get_running_loop().sock_sendall(client, head.encode() + body)


async def _next_event(connection: h11.Connection, peer: socket.socket) -> object:
    while (event := connection.next_event()) is h11.NEED_DATA:
        connection.receive_data(await asyncio.get_running_loop().sock_recv(peer, READ_BYTES))
    return event


async def _send(connection: h11.Connection, peer: socket.socket, event: h11.Event) -> None:
    await asyncio.get_running_loop().sock_sendall(peer, connection.send(event) or b"")
