"""A failure while the ranks join or leave is laid at the right rank's door."""

from unittest.mock import Mock

import pytest

from pgl_dist.devices.host import Placement
from pgl_dist.distributed import fleet_group, join
from pgl_dist.errors import LostRank


@pytest.mark.parametrize(
    ("text", "raised"),
    [
        ("(InvalidArgument) TCP receive error. Details: Connection reset by peer.", LostRank),
        ("[gloo/transport/tcp/pair.cc] Connection closed by peer [127.0.0.1]:4000", LostRank),
        ("[gloo/transport/tcp/unbound_buffer.cc:80] TIMEOUT self_rank = none", LostRank),
        (
            "[enforce fail at gloo/transport/tcp/pair.cc:446] op.preamble.length <= op.nbytes",
            ValueError,
        ),
        ("(InvalidArgument) Bind network on :4000 failed: Address already in use", ValueError),
    ],
)
def test_only_a_broken_link_counts_as_a_lost_rank(monkeypatch, text, raised):
    def fail(_):
        raise ValueError(text)

    monkeypatch.setattr(fleet_group, "start_fleet", fail)
    with pytest.raises(raised) as failure:
        fleet_group.FleetGroup("cpu", Placement(rank=1, size=2))
    assert text in str(failure.value)


def test_a_lost_rank_stays_one_when_paddle_wraps_the_error(monkeypatch):
    monkeypatch.setattr(join, "placement", lambda: Placement(rank=1, size=2))
    monkeypatch.setattr(fleet_group, "start_fleet", lambda _: Mock(**{"add.return_value": 0}))
    monkeypatch.setattr(fleet_group, "link_host", lambda _: None)
    monkeypatch.setattr(fleet_group, "watch_hosts", lambda _: None)
    with pytest.raises(LostRank, match="closed by peer"), join.join_group("cpu") as joined:
        try:
            with joined.communicating():
                raise RuntimeError("Connection closed by peer")
        except LostRank:
            raise OSError("(External) in backward") from None
