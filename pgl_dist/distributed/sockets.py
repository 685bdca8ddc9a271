"""The TCP connections between ranks, Paddle's own among them."""

import os
import socket
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

LOOPBACK = "127.0.0.1"
SILENT_SECONDS = 45  # a host that answers no probe for this long is lost
_PROBES = 8


def break_when_silent(link: socket.socket) -> None:
    """Has the kernel probe the peer. Left alone, a connection to a lost host may wait for ever."""
    between = max(1, SILENT_SECONDS // (_PROBES + 1))
    link.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
    for name, value in {
        "TCP_KEEPIDLE": between,
        "TCP_KEEPALIVE": between,  # macOS's name for the same
        "TCP_KEEPINTVL": between,
        "TCP_KEEPCNT": _PROBES,
        "TCP_USER_TIMEOUT": 1000 * SILENT_SECONDS,  # for a connection with data under way
    }.items():
        if hasattr(socket, name):
            link.setsockopt(socket.IPPROTO_TCP, getattr(socket, name), value)


@contextmanager
def reserved_port() -> Iterator[int]:
    """A free port, which only a server that names it can take meanwhile."""
    with socket.socket() as holder:
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        holder.bind(("", 0))  # it never listens
        yield holder.getsockname()[1]


@contextmanager
def tuning_new_sockets() -> Iterator[None]:
    """Sets our options on the TCP sockets that Paddle opens in here."""
    before = _open_files()
    yield
    for link in _tcp_sockets(_open_files() - before):
        with suppress(OSError):  # it has just been closed
            # The store writes a request in pieces. Nagle's algorithm would hold each for 40 ms.
            link.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            break_when_silent(link)


@contextmanager
def moved_to_loopback(port: int) -> Iterator[int]:
    """Yields a spare port to start a server on. That server then listens on loopback's `port`.

    It suits a server that cannot be given an address: ours takes the place of its socket.
    """
    with socket.create_server((LOOPBACK, port), backlog=socket.SOMAXCONN) as private:
        with reserved_port() as spare:
            pass
        before = _open_files()
        yield spare
        for link in _tcp_sockets(_open_files() - before):
            address, own_port = link.getsockname()[:2]
            if own_port != spare:
                continue
            if address in ("0.0.0.0", "::"):
                os.dup2(private.fileno(), link.fileno(), inheritable=False)
            elif not address.endswith(LOOPBACK):  # another host got in meanwhile
                link.shutdown(socket.SHUT_RDWR)


def _tcp_sockets(files: set[int]) -> Iterator[socket.socket]:
    """Each is lent until the next one is asked for, and is not closed."""
    for file in files:
        try:
            link = socket.socket(fileno=file)
        except OSError:  # not a socket
            continue
        try:
            if link.type == socket.SOCK_STREAM and link.family != socket.AF_UNIX:
                yield link
        finally:
            link.detach()


def _open_files() -> set[int]:
    return {int(file.name) for file in list(Path("/dev/fd").iterdir()) if file.exists()}
