"""The pool that spares a training step its page faults."""

from pgl_dist.models.gnn.buffers import BufferPool, empty_floats


def test_a_block_is_lent_again_only_when_its_last_view_is_gone():
    with BufferPool().lending():
        first = empty_floats(1000, 100)
        address, view = first.ctypes.data, first[10:].T
        del first
        second = empty_floats(1000, 100)
        assert second.ctypes.data != address and address % 64 == 0
        del view
        assert empty_floats(990, 100).ctypes.data == address
    assert empty_floats(1000, 100).base.flags.owndata
