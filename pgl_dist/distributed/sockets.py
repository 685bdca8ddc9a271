"""Options for the TCP connections between ranks, Paddle's own among them."""

import socket
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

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
def tuning_new_sockets() -> Iterator[None]:
    """Sets our options on the TCP sockets that Paddle opens in here."""
    before = _open_files()
    yield
    for file in _open_files() - before:
        with suppress(OSError):  # not a TCP socket
            link = socket.socket(fileno=file)
            try:
                # The store writes a request in pieces. Nagle's algorithm would hold each for 40 ms.
                link.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                break_when_silent(link)
            finally:
                link.detach()


def _open_files() -> set[int]:
    return {int(file.name) for file in list(Path("/dev/fd").iterdir()) if file.exists()}
