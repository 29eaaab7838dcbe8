"""Makes the private loopback look like the user's: their services appear inside, and jobs' ports outside."""

import asyncio
import socket
import time
from contextlib import suppress
from functools import partial

from omp.workspace.running.sandbox import listeners, relay
from omp.workspace.running.sandbox.hosts import LOCALHOST, Destination, Gate
from omp.workspace.running.sandbox.listeners import IPV4, IPV6, NETLINK_SOCK_DIAG, Address
from omp.workspace.running.sandbox.namespace import Namespace
from omp.workspace.running.sandbox.proxy import Proxy
from omp.workspace.running.sandbox.relay import Door

POLL_SECONDS = 0.1
DNS_PORT = 53


class Ports:
    def __init__(self, namespace: Namespace, gate: Gate) -> None:
        self._namespace = namespace
        self._gate = gate
        self._outside = socket.socket(socket.AF_NETLINK, socket.SOCK_DGRAM, NETLINK_SOCK_DIAG)
        self._inside = namespace.socket(socket.AF_NETLINK, socket.SOCK_DGRAM, NETLINK_SOCK_DIAG)
        self._proxy = Door(namespace.bound(IPV4, 0), Proxy(gate, self._dial_inside).serve)
        self.proxy_port = self._proxy.port
        self._services: dict[Address, Door] = {}
        """The user's services, as they appear inside."""
        self._published: dict[int, list[Door]] = {}
        self._unannounced: dict[int, float] = {}
        """When each was published."""
        self._commands = 0
        self._timer: asyncio.TimerHandle | None = None

    @property
    def outer_ports(self) -> set[int]:
        """Where jobs' ports appear on the user's loopback."""
        return {door.port for doors in self._published.values() for door in doors}

    def enter(self) -> None:
        """A command is about to start. Ports are watched only while one runs."""
        self._commands += 1
        self._mirror_services()
        if self._timer is None:
            self._timer = asyncio.get_running_loop().call_later(POLL_SECONDS, self._poll)

    def leave(self) -> None:
        self._commands -= 1
        if self._inside.fileno() < 0:  # the session closed first
            return
        self._publish_jobs()

    def close(self) -> None:
        if self._timer:
            self._timer.cancel()
        published = [door for doors in self._published.values() for door in doors]
        for door in (self._proxy, *self._services.values(), *published):
            door.close()
        self._published.clear()
        self._outside.close()
        self._inside.close()

    def _poll(self) -> None:
        self._timer = None
        self._publish_jobs()
        if self._commands:
            self._mirror_services()
            self._timer = asyncio.get_running_loop().call_later(POLL_SECONDS, self._poll)

    def _mirror_services(self) -> None:
        own = self.outer_ports
        wanted = {
            (address, port) for address, port in listeners.on_loopback(self._outside) if port not in own
        }
        for gone in self._services.keys() - wanted:
            self._services.pop(gone).close()
        for address, port in wanted - self._services.keys():
            if port != DNS_PORT:
                with suppress(OSError):  # a job has the port already
                    listener = self._namespace.bound(address, port)
                    self._services[address, port] = Door(listener, partial(self._to_service, address, port))

    async def _to_service(self, address: str, port: int, client: socket.socket) -> None:
        if not await self._gate.admits(Destination(LOCALHOST, port)):
            raise ConnectionRefusedError
        with await relay.dial(address, port) as service:
            await relay.join(client, service)

    def _publish_jobs(self) -> None:
        if not (self._published or self._gate.has_jobs()):
            return
        ports = {port for _, port in listeners.on_loopback(self._inside) - self._services.keys()}
        ports.discard(self.proxy_port)
        for gone in self._published.keys() - ports:
            self._unannounced.pop(gone, None)
            for door in self._published.pop(gone):
                door.close()
        if not self._gate.has_jobs():
            return
        for port in sorted(ports - self._published.keys()):
            with suppress(OSError):
                self._publish(port)
        for port, since in list(self._unannounced.items()):
            if self._gate.announce(port, self._published[port][0].port, time.monotonic() - since):
                del self._unannounced[port]

    def _publish(self, port: int) -> None:
        serve = partial(self._to_job, port)
        try:
            door = Door(socket.create_server((IPV4, port)), serve)
        except OSError:  # it has been taken meanwhile, or only root may have it
            door = Door(socket.create_server((IPV4, 0)), serve)
        self._published[port] = [door]
        with suppress(OSError):
            self._published[port].append(
                Door(socket.create_server((IPV6, door.port), family=socket.AF_INET6), serve)
            )
        self._unannounced[port] = time.monotonic()

    async def _to_job(self, port: int, client: socket.socket) -> None:
        with await self._dial_inside(port) as job:
            await relay.join(client, job)

    async def _dial_inside(self, port: int) -> socket.socket:
        """A job's own listener is preferred to a service of the user's on the other loopback address."""
        found = [address for address in listeners.on_loopback(self._inside) if address[1] == port]
        if not found:
            raise OSError("nothing listens there")
        address, _ = min(found, key=lambda address: (address in self._services, address))
        return await relay.dial(address, port, self._namespace.socket(relay.family_of(address)))
