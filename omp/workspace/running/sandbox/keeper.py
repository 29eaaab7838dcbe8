"""A program that keeps the private network alive, and makes sockets in it for omp.

A socket stays in the network where it was made, so omp serves it directly. This runs nothing of the
model's, and no command can see it. It imports only what is built in, to start quickly.
"""

import _socket
import os
import sys


def serve(channel: _socket.socket) -> None:
    channel.send(b"%d" % os.getpid())
    while request := channel.recv(200).decode():
        family, kind, protocol, address, port = request.split(" ")
        try:
            made = _socket.socket(int(family), int(kind), int(protocol))
            if address:
                made.setsockopt(_socket.SOL_SOCKET, _socket.SO_REUSEADDR, 1)
                made.bind((address, int(port)))
        except OSError as error:
            channel.send(b"%d" % (error.errno or 1))
            continue
        handle = made.fileno().to_bytes(4, sys.byteorder)
        channel.sendmsg([b"0"], [(_socket.SOL_SOCKET, _socket.SCM_RIGHTS, handle)])
        made.close()


if __name__ == "__main__":
    serve(_socket.socket(fileno=0))
