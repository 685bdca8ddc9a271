"""Installs pgl-dist as users do, and trains with each install from an empty folder.

The routes are a built wheel, a built sdist, and git+file:// of this repository's last commit.
Each gets a new virtual environment.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
ROUTES = ("wheel", "sdist", "git")


def call(*words: object, folder: Path) -> str:
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    command = [str(word) for word in words]
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"{' '.join(command)} exited {done.returncode}:\n{done.stdout}{done.stderr}")
    return done.stdout.strip()


def copy_sources(target: Path) -> None:
    """What git does not ignore, so that an old egg-info cannot hide a gap in MANIFEST.in."""
    listed = call("git", "ls-files", "-z", "-co", "--exclude-standard", folder=ROOT)
    for name in listed.split("\0"):
        if (ROOT / name).is_file():
            (target / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, target / name)


def shipped_files(sources: Path) -> list[Path]:
    """What an install must hold, relative to its package."""
    package = sources / "pgl_dist"
    own = [path.relative_to(package) for path in package.rglob("*") if path.is_file()]
    recipes = [Path("config/recipe_files", path.name) for path in sources.glob("configs/*.yaml")]
    return [path for path in own + recipes if "__pycache__" not in path.parts]


def check(requirement: str, folder: Path, files: list[Path], *, borrow: bool) -> None:
    empty, programs = folder / "empty", folder / "venv" / "bin"
    empty.mkdir(parents=True)
    call(sys.executable, "-m", "venv", *["--without-pip"] * borrow, programs.parent, folder=folder)
    python = programs / "python"
    purelib = "import sysconfig; print(sysconfig.get_path('purelib'))"
    site = Path(call(python, "-c", purelib, folder=empty))
    if borrow:
        (site / "borrowed.pth").write_text(sysconfig.get_path("purelib") + "\n")
    flags = ["--no-deps", "--no-build-isolation", "--ignore-installed"] * borrow
    call(python, "-m", "pip", "install", *flags, requirement, folder=empty)
    package = Path(call(python, "-c", "import pgl_dist; print(pgl_dist.__path__[0])", folder=empty))
    if package != site / "pgl_dist":
        sys.exit(f"{requirement}: pgl_dist was imported from {package}, outside the install.")
    if missing := [str(name) for name in files if not (package / name).is_file()]:
        sys.exit(f"{requirement} lacks: {', '.join(missing)}")
    for ranks in (1, 2):
        keys = ["epoch=2", f"output=run-{ranks}", *["--ranks", "2"] * (ranks == 2)]
        call(programs / "pgl-dist", "train", "deepwalk", *keys, folder=empty)
        result = json.loads((empty / f"run-{ranks}" / "result.json").read_text())
        if result["world_size"] != ranks or not result["loss"][1] < result["loss"][0]:
            sys.exit(f"{requirement}: the job on {ranks} rank(s) gave {result}")
        print(f"{folder.name}: {ranks} rank(s), loss {result['loss'][1]:.4f}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=ROUTES, action="append", help="Check only this route.")
    parser.add_argument(
        "--borrow",
        action="store_true",
        help="Take the dependencies and build tools from this environment. It is quicker, but "
        "cannot find a dependency that setup.py leaves out.",
    )
    options = parser.parse_args()
    routes = options.only or ROUTES
    with tempfile.TemporaryDirectory(prefix="pgl-dist-install-") as name:
        scratch = Path(name).resolve()
        sources = scratch / "sources"
        copy_sources(sources)
        files = shipped_files(sources)
        # With no flag, the wheel is built from the sdist.
        flags = ["--sdist"] * ("wheel" not in routes) + ["--no-isolation"] * options.borrow
        call(sys.executable, "-m", "build", *flags, folder=sources)
        for route in routes:
            if route == "git":
                requirement = f"git+{ROOT.as_uri()}@{call('git', 'rev-parse', 'HEAD', folder=ROOT)}"
            else:
                pattern = "*.whl" if route == "wheel" else "*.tar.gz"
                requirement = str(next((sources / "dist").glob(pattern)))
            check(requirement, scratch / route, files, borrow=options.borrow)


if __name__ == "__main__":
    main()
