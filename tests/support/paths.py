import os
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
SHARED_DATA = Path(os.environ.get("PGL_DIST_TEST_DATA", ROOT.parent / "shared" / "data"))
GPU_BUNDLE = ROOT / "gpu-bundle"
