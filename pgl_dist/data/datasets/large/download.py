"""Downloads a dataset's zip and unpacks it into the data cache, whole or not at all."""

import errno
import hashlib
import logging
import stat
import time
import zipfile
import zlib
from dataclasses import dataclass
from pathlib import Path, PureWindowsPath

from pgl_dist.data.cache.folder import cached_folder
from pgl_dist.data.datasets.large.layouts import OGB, REDDIT, SAINT, Layout
from pgl_dist.data.limits import ARRAY_FLOOR, check_unpacked
from pgl_dist.errors import UserError
from pgl_dist.progress import phase
from pgl_dist.storage.atomic import remove

log = logging.getLogger(__name__)

PAUSES = (0.0, 2.0, 8.0)  # seconds before each round of the mirrors
TIMEOUT = 30.0  # seconds of silence from a server
_DISK_ERRORS = {errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EROFS, errno.EACCES, errno.EIO}
_PASSING_STATUSES = {408, 429}


@dataclass(frozen=True)
class Mirror:
    url: str
    sha256: str | None = None


@dataclass(frozen=True)
class Source:
    layout: Layout
    mirrors: tuple[Mirror, ...]


def _at_dgl(file: str) -> tuple[Mirror, ...]:
    hosts = ("data.dgl.ai", "dgl-data.s3-accelerate.amazonaws.com")
    return tuple(Mirror(f"https://{host}/dataset/{file}") for host in hosts)


_OGB = "https://snap.stanford.edu/ogb/data/nodeproppred"
_OLDER_REDDIT = Mirror(
    "https://s3.us-east-2.amazonaws.com/dgl.ai/dataset/reddit.zip",
    sha256="9a16353c28f8ddd07148fc5ac9b57b818d7911ea0fbe9052d66d49fc32b372bf",
)
SOURCES = {
    "reddit": Source(REDDIT, (*_at_dgl("reddit.zip"), _OLDER_REDDIT)),
    "ogbn-products": Source(OGB, (Mirror(f"{_OGB}/products.zip"),)),
    "ogbn-arxiv": Source(OGB, (Mirror(f"{_OGB}/arxiv.zip"),)),
    "yelp": Source(SAINT, _at_dgl("yelp.zip")),
}


def large_dataset(name: str) -> Path:
    """The dataset's folder in the data cache, downloaded on first use."""
    return cached_folder(f"datasets/{name}", lambda draft: _fill(draft, name, SOURCES[name]))


def _fill(draft: Path, name: str, source: Source) -> None:
    work = draft / ".download"
    reasons: dict[Mirror, str] = {}
    hopeful = list(source.mirrors)
    for pause in PAUSES:
        time.sleep(pause if hopeful else 0)
        for mirror in tuple(hopeful):
            log.info("Downloading %s from %s (once).", name, mirror.url)
            try:
                folder = _unpack(_download(name, mirror, work), work / "files", source.layout)
                for entry in list(folder.iterdir()):
                    entry.rename(draft / entry.name)
                return
            except (OSError, ValueError, EOFError, zipfile.BadZipFile, zlib.error) as error:
                if isinstance(error, OSError) and error.errno in _DISK_ERRORS:
                    raise
                reasons[mirror], may_pass = _diagnose(error)
                log.info("%s: %s.", mirror.url, reasons[mirror])
                if not may_pass:
                    hopeful.remove(mirror)
            finally:
                remove(work)
    tried = "".join(f"\n  {mirror.url}: {reason}" for mirror, reason in reasons.items())
    raise UserError(
        f"{name} could not be downloaded:{tried}\nIf this machine is offline, fetch one of these "
        "files elsewhere, unzip it here, and set dataset= to the folder that holds "
        f"{source.layout.files[0]}."
    )


def _download(name: str, mirror: Mirror, folder: Path) -> Path:
    import requests

    folder.mkdir()
    path, digest = folder / f"{name}.zip", hashlib.sha256()
    with requests.get(mirror.url, stream=True, timeout=TIMEOUT) as reply:
        hops = [*reply.history, reply][1:]
        if not mirror.sha256 and not all(hop.url.startswith("https:") for hop in hops):
            raise UserError("it redirects to plain http, and has no known SHA-256")
        reply.raise_for_status()
        size = int(reply.headers.get("content-length", 0))
        with path.open("wb") as file, phase(f"Downloading {name}", size) as progress:
            for piece in progress.counting(reply.iter_content(1 << 20), len):
                file.write(piece)
                digest.update(piece)
    if mirror.sha256 not in (None, digest.hexdigest()):
        raise ValueError("what arrived does not have the expected SHA-256")
    return path


def _unpack(path: Path, target: Path, layout: Layout) -> Path:
    """The folder that has the layout. A cut zip has no index, and a damaged one fails its CRCs."""
    with zipfile.ZipFile(path) as archive:
        # If it was cut, the index that is found may be that of a .npz file inside it.
        if min((member.header_offset for member in archive.infolist()), default=0):
            raise zipfile.BadZipFile
        for member in archive.infolist():
            place = PureWindowsPath(member.filename)  # which parts at both kinds of slash
            if place.anchor or ".." in place.parts or stat.S_ISLNK(member.external_attr >> 16):
                raise UserError(
                    f"refused, as its member {member.filename!a} is a link or lies outside the "
                    "dataset's folder"
                )
        check_unpacked(path, sum(member.file_size for member in archive.infolist()), ARRAY_FLOOR)
        log.info("Unpacking %s.", path.name)
        target.mkdir()
        try:
            archive.extractall(target)
        except RuntimeError as error:  # encrypted, or compressed in a way that Python lacks
            raise UserError(f"it cannot be unpacked ({error})") from None
    folder = next(filter(layout.matches, [target, *sorted(target.iterdir())]), target)
    if missing := layout.missing(folder):
        raise UserError(f"it is not {layout.title}, as it lacks {', '.join(missing)}")
    return folder


def _diagnose(error: Exception) -> tuple[str, bool]:
    """The reason in a few words, and whether another try may go better."""
    if isinstance(error, UserError):
        return str(error).rstrip("."), False
    if isinstance(error, zipfile.BadZipFile | zlib.error | EOFError):
        return "what arrived is not a whole zip file", True
    if status := getattr(getattr(error, "response", None), "status_code", None):
        return f"HTTP status {status}", status >= 500 or status in _PASSING_STATUSES
    cause: BaseException = error  # requests wraps the telling error several times
    while deeper := cause.__cause__ or cause.__context__:
        cause = deeper
    return f"the transfer failed ({getattr(cause, 'strerror', None) or cause})", True
