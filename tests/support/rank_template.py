"""Imported once by the process that test ranks are forked from, which spares each rank 3 s."""

import gc
import os
from importlib import import_module

# As `pgl-dist train --ranks` sets them. They are read at import.
os.environ.update(OMP_NUM_THREADS="1", CUDA_VISIBLE_DEVICES="", GLOG_minloglevel="2")

import_module("pgl_dist.devices.paddle_import").import_paddle()
for name in ("pgl_dist.job", "pytest", "scipy.stats", "sklearn.linear_model"):
    import_module(name)
gc.freeze()  # or each rank's collector would copy the shared pages
