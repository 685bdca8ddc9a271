"""Ends a job whose hosts have lost each other, whether or not gloo or NCCL notices.

Each rank keeps an idle TCP connection to rank 0. If one breaks, both of its ends stop, and rank
0's end then breaks all the others.
"""

import socket
from contextlib import suppress

from pgl_dist._native.host import Watchdog
from pgl_dist.distributed.group import Group
from pgl_dist.distributed.sockets import LOOPBACK, break_when_silent
from pgl_dist.distributed.start import signals_held, store_address
from pgl_dist.errors import UserError

GRACE_SECONDS = 15.0  # for the rank to notice by itself, and to report the cause if it is known
_CONNECT_SECONDS = 10.0


class HostWatch:
    def __init__(self, rank: int, links: dict[int, socket.socket]) -> None:
        """`links` are connections by the rank at their other end."""
        self._links = list(links.values())
        for link in self._links:
            break_when_silent(link)
        watched = [(link.fileno(), _last_words(rank, peer)) for peer, link in links.items()]
        with signals_held():
            self._watchdog = Watchdog(watched, GRACE_SECONDS)

    def close(self, *, in_good_order: bool) -> None:
        """Unless it is `in_good_order`, the other ranks end too."""
        self._watchdog.stop()
        for link in self._links:
            with suppress(OSError), link:
                if in_good_order:
                    link.send(b".")


def _last_words(rank: int, peer: int) -> str:
    return (
        f"error: Rank {rank} lost contact with rank {peer}, which has ended or whose host is cut "
        "off. See the other hosts' logs and the network, then continue with resume=true.\n"
    )


def watch_hosts(group: Group) -> HostWatch | None:
    """Call it on every rank. None if one launcher started them all, since that ends them."""
    if group.local_size == group.size:
        return None
    links: dict[int, socket.socket] = {}
    host = store_address()[0]
    with socket.socket() as own:
        own.settimeout(_CONNECT_SECONDS)
        if group.rank == 0:
            own.bind((host if host == LOOPBACK else "", 0))
            own.listen(group.size)
        port = group.on_first(lambda: own.getsockname()[1])
        problem = None
        try:
            if group.rank:
                own.connect((host, port))
                own.sendall(group.rank.to_bytes(4, "big"))
                links[0] = own.dup()
        except OSError as error:
            problem = f"Rank {group.rank} cannot reach {host}:{port} ({error})"
        if problem := next(filter(None, group.gather_json(problem)), None):
            for link in links.values():
                link.close()
            group.all_are_leaving = True
            raise UserError(
                f"{problem}, so a lost host would hang the job. Open that host's ephemeral ports "
                "to the other hosts."
            )
        while group.rank == 0 and len(links) < group.size - 1:
            link = own.accept()[0]
            link.settimeout(_CONNECT_SECONDS)
            with suppress(OSError):  # anything else that connects is dropped
                peer = int.from_bytes(link.recv(4), "big")
                if 0 < peer < group.size:
                    links.setdefault(peer, link)
    return HostWatch(group.rank, links)
