"""The compiled kernels: one module for each folder of csrc/."""

import sys
from pathlib import Path

# In a clone, the source folder shadows the installed package but holds no compiled modules, so
# look for them in the installed copy too.
_copies = (Path(entry, "pgl_dist", "_native").absolute() for entry in sys.path)
__path__.extend(str(copy) for copy in _copies if copy.is_dir() and str(copy) not in __path__)
