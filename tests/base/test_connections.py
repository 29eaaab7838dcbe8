import asyncio
import socket
import threading

import httpx
import pytest

from omp.base.connections import Pool

OK = b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok"


def serve(*connections):
    """Each argument lists the replies of one connection, after which the server closes it."""
    listener = socket.create_server(("127.0.0.1", 0))
    closed = threading.Semaphore(0)

    def run():
        with listener:
            for replies in connections:
                with listener.accept()[0] as peer:
                    for reply in replies:
                        request = b""
                        while not request.endswith(b"\r\n\r\n"):
                            request += peer.recv(1)
                        peer.sendall(reply)
                closed.release()

    threading.Thread(target=run, daemon=True).start()
    return f"http://127.0.0.1:{listener.getsockname()[1]}", closed


def new_client():
    return httpx.AsyncClient(transport=Pool(None), timeout=30)


def test_a_connection_is_used_again_until_the_server_closes_it():
    chunked = b"HTTP/1.1 100 Continue\r\n\r\n"
    chunked += b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n1\r\na\r\n0\r\n\r\n"
    url, closed = serve([OK, chunked], [b"HTTP/1.0 200 OK\r\n\r\nto the end"])

    async def talk():
        async with new_client() as client:
            texts = [(await client.get(url)).text for _ in range(2)]
            closed.acquire()
            return [*texts, (await client.get(url)).text]

    assert asyncio.run(talk()) == ["ok", "a", "to the end"]


@pytest.mark.parametrize("reply", [b"", b"rubbish\r\n\r\n", OK[:-1]])
def test_a_broken_reply_is_an_httpx_error(reply):
    url, _ = serve([reply])
    with pytest.raises(httpx.RemoteProtocolError):
        asyncio.run(new_client().get(url))


def test_a_silent_server_times_out():
    with socket.create_server(("127.0.0.1", 0)) as listener, pytest.raises(httpx.ReadTimeout):
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        asyncio.run(new_client().get(url, timeout=httpx.Timeout(30, read=0.01)))


@pytest.mark.parametrize(
    "reply",
    [
        b"HTTP/1.1 200 OK\nContent-Length: 2\n\nok",
        b"HTTP/1.1 200 OK\r\nUpgrade: h2\r\nConnection: Upgrade\r\nContent-Length: 2\r\n\r\nok",
        b"HTTP/1.1 103 Early Hints\r\nContent-Encoding: gzip\r\n\r\n" + OK,
        b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n2 \r\nok\r\n0\r\nTrailer: x\r\n\r\n",
        b"HTTP/1.1 200 OK\r\nContent-Length: 9\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nok\r\n0\r\n\r\n",
        b"HTTP/1.1 200 OK\r\nFolded: a\r\n b\r\nSet-Cookie: a=\x01\r\nContent-Length: 2\r\n\r\nok",
        OK + OK,
        OK + b"rubbish",
    ],
)
def test_the_quirks_of_servers_do_not_change_the_body(reply):
    url, _ = serve([reply])
    assert asyncio.run(new_client().get(url)).text == "ok"


def test_endless_headers_are_refused():
    url, _ = serve([b"HTTP/1.1 200 OK\r\nName: " + b"x" * (1 << 20)])
    with pytest.raises(httpx.RemoteProtocolError, match="1 MB of headers"):
        asyncio.run(new_client().get(url))


@pytest.mark.parametrize("header", [{"Name": "a\r\nOther: b"}, {"Na: me": "a"}, {"": "a"}])
def test_a_header_cannot_smuggle_another(header):
    listener = socket.create_server(("127.0.0.1", 0))
    url = f"http://127.0.0.1:{listener.getsockname()[1]}"
    with listener, pytest.raises(httpx.LocalProtocolError):
        asyncio.run(new_client().get(url, headers=header))
