"""Which implementation of the operations a device takes."""

from pgl_dist.models.gnn.ops.interface import Ops


def ops_for(device: str, threads: int) -> Ops:
    if device == "gpu":
        from pgl_dist.models.gnn.ops.stock import PaddleOps

        return PaddleOps()
    from pgl_dist.models.gnn.ops.native import NativeOps

    return NativeOps(threads)
