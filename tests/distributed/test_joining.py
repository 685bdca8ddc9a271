"""A failure while the ranks join is laid at the right rank's door."""

import pytest

from pgl_dist.distributed import fleet_group
from pgl_dist.errors import LostRank
from pgl_dist.machine import Placement


@pytest.mark.parametrize(
    ("text", "raised"),
    [
        ("(InvalidArgument) TCP receive error. Details: Connection reset by peer.", LostRank),
        ("[gloo/transport/tcp/pair.cc] Connection closed by peer [127.0.0.1]:4000", LostRank),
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
