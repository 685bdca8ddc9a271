"""A text file as blocks of UTF-8, whatever its compression and encoding."""

import bz2
import codecs
import gzip
import lzma
import re
import zipfile
import zlib
from collections.abc import Generator, Iterator
from contextlib import ExitStack
from itertools import chain
from pathlib import Path, PurePosixPath
from typing import Any

from pgl_dist.data.limits import TEXT_FLOOR, check_unpacked
from pgl_dist.data.notes import warn
from pgl_dist.errors import UserError

BLOCK_BYTES = 1 << 20
_PACKED_SUFFIXES = (".gz", ".bz2", ".xz", ".zip")
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
_SPREADSHEET = "it is a spreadsheet. Save the sheet as CSV"
# citation-edges.csv and license.csv are data.
_ABOUT = re.compile(
    r"readme\b|(licen[cs]e|changelog)\b(?!.*(\.[ct]sv\b|edges))|citation(\.(txt|cff|bib))?$"
    r"|[._]|.*\.(md|pdf|html?)$",
    re.I,
)


def is_content(name: str) -> bool:
    """False for a README, a hidden file, or a marker such as _SUCCESS."""
    return not _ABOUT.match(name)


def inner_suffix(path: Path) -> str:
    """'.csv' for edges.csv and for edges.CSV.gz."""
    packed = path.suffix.lower() in _PACKED_SUFFIXES
    return (Path(path.stem) if packed else path).suffix.lower()


def raw_blocks(path: Path, size: int = BLOCK_BYTES) -> Generator[bytes, None, None]:
    damage = (OSError, EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile, RuntimeError)
    try:
        with ExitStack() as stack:
            file, total = _unpacked(path, stack), 0
            while block := file.read(size):
                check_unpacked(path, total := total + len(block), TEXT_FLOOR)
                yield block
    except damage as error:
        reason = getattr(error, "strerror", None) or f"{error}. Copy or download it again"
        raise UserError(f"{path}: cannot be read: {reason}.") from None


def text_blocks(path: Path, encoding: str | None = None) -> Generator[bytes, None, None]:
    """A block may end anywhere but inside a character."""
    blocks = raw_blocks(path)
    first = next(blocks, b"")
    if first[257:262] == b"ustar":
        raise UserError(f"{path}: it is a tar archive. Unpack it, and give the file inside.")
    if first.startswith(b"\xd0\xcf\x11\xe0"):
        raise UserError(f"{path}: {_SPREADSHEET}.")
    encoding = next((name for mark, name in _MARKS if first.startswith(mark)), encoding)
    if first.startswith(codecs.BOM_UTF8):
        first, encoding = first[len(codecs.BOM_UTF8) :], "utf-8"
    for block in _recoded(path, chain([first], blocks), encoding or _wide_encoding(first)):
        if b"\0" in block:
            raise UserError(f"{path}: it holds NUL bytes, so it is not text. Save it as UTF-8 CSV.")
        yield block


def _unpacked(path: Path, stack: ExitStack) -> Any:
    if path.exists() and not path.is_file():
        raise UserError(f"{path} is a folder or a pipe. Give a file.")
    file = stack.enter_context(path.open("rb"))
    magic = file.peek(10)[:10]
    if magic.startswith(b"\x1f\x8b"):
        return stack.enter_context(gzip.open(file))
    if re.match(rb"BZh\d(1AY&SY|\x17)", magic):
        return stack.enter_context(bz2.open(file))
    if magic.startswith(b"\xfd7zXZ"):
        return stack.enter_context(lzma.open(file))
    if not magic.startswith(b"PK\x03\x04"):
        return file
    archive = stack.enter_context(zipfile.ZipFile(file))
    names = [name for name in archive.namelist() if not name.endswith("/")]
    if {"xl/workbook.xml", "content.xml"} & set(names):
        raise UserError(f"{path}: {_SPREADSHEET}.")
    for name in names:
        if name.startswith("/") or ".." in re.split(r"[/\\]", name):
            raise UserError(f"{path}: its member '{name}' points outside the archive. Repack it.")
    names = [name for name in names if is_content(PurePosixPath(name).name)]
    if len(names) != 1:
        raise UserError(
            f"{path}: it holds {len(names)} data files ({', '.join(names[:5])}), and only an "
            "archive of one can be read as it is. Unpack it, and give the file or the folder."
        )
    check_unpacked(path, archive.getinfo(names[0]).file_size, TEXT_FLOOR)
    return stack.enter_context(archive.open(names[0]))


def _wide_encoding(start: bytes) -> str | None:
    """UTF-16 without a mark has a zero beside each ASCII character, always on the same side."""
    even, odd = start[0:2000:2].count(0), start[1:2000:2].count(0)
    if max(even, odd) > min(len(start), 2000) / 6 and min(even, odd) <= max(even, odd) / 10:
        return "utf-16-le" if odd > even else "utf-16-be"
    return None


def _recoded(path: Path, blocks: Iterator[bytes], encoding: str | None) -> Iterator[bytes]:
    decoder = codecs.getincrementaldecoder(encoding or "utf-8")()
    ascii_so_far, lines = encoding is None, 0
    for block in chain(filter(None, blocks), [b""]):
        if not (ascii_so_far and block.isascii()):
            try:
                block = decoder.decode(block, final=not block).encode()
            except UnicodeError as error:
                line = lines + block[: getattr(error, "start", 0)].count(b"\n") + 1
                if not (ascii_so_far and _is_western(block)):
                    raise UserError(
                        f"{path}, line {line}: it is not {encoding or 'UTF-8'} text. Save it as "
                        "UTF-8, or set encoding= to its encoding, such as gb18030 or cp1251."
                    ) from None
                warn(f"{path}: not UTF-8, so read as Windows-1252. If not that, set encoding=.")
                encoding, decoder = "cp1252", codecs.getincrementaldecoder("cp1252")()
                block = decoder.decode(block).encode()
            ascii_so_far = False
        lines += block.count(b"\n")
        yield block


def _is_western(block: bytes) -> bool:
    """Accented letters stand among plain ones. Other scripts come in runs of high bytes."""
    return not re.search(rb"[\x80-\xff]{3}|[\0\x81\x8d\x8f\x90\x9d]|[\xc2-\xdf][\x80-\xbf]", block)


def first_bytes(path: Path) -> bytes:
    """The start of the unpacked file, for telling its format."""
    return next(raw_blocks(path, 4096), b"")


def read_text(path: Path, encoding: str | None = None) -> str:
    return b"".join(text_blocks(path, encoding)).decode()
