"""A text file as blocks of UTF-8, whatever its compression and encoding."""

import bz2
import codecs
import gzip
import lzma
import re
import zipfile
import zlib
from collections.abc import Generator, Iterator
from contextlib import ExitStack, suppress
from itertools import chain, islice
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np

from pgl_dist._native.graph import read_ascii
from pgl_dist.data.limits import TEXT_FLOOR, check_unpacked
from pgl_dist.data.notes import note
from pgl_dist.devices.host import default_threads
from pgl_dist.errors import UserError
from pgl_dist.storage.encoding import encoding_of, is_ascii_text

BLOCK_BYTES = 1 << 20
FIRST_BYTES = 4096
_SPAN_BLOCKS_A_THREAD = 4
_MOST_SPAN_BLOCKS = 32
_PACKED_SUFFIXES = (".gz", ".bz2", ".xz", ".zip")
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
    for block in _recoded(path, chain([first], blocks), encoding):
        if b"\0" in block:
            raise UserError(f"{path}: it holds NUL bytes, so it is not text. Save it as UTF-8 CSV.")
        yield block


def in_spans(path: Path, start: bytes, blocks: Iterator[bytes]) -> Iterator[bytes | memoryview]:
    """The text of `blocks`, which follows `start` in a file whose encoding was not stated.

    As far as the file is ASCII and unpacked, all threads read it, in spans of many blocks. A span
    is valid until the next is asked for.
    """
    offset, threads = len(start), default_threads()
    with suppress(OSError), path.open("rb") as file:  # `blocks` says what is wrong with it
        if offset % BLOCK_BYTES == 0 and is_ascii_text(start) and file.read(offset) == start:
            size = path.stat().st_size
            span_blocks = min(_SPAN_BLOCKS_A_THREAD * threads, _MOST_SPAN_BLOCKS)
            buffer = np.empty(span_blocks * BLOCK_BYTES, np.uint8)
            while offset < size:
                span = buffer[: size - offset]
                count = read_ascii(file.fileno(), offset, span, BLOCK_BYTES, threads)
                yield span[:count].data
                offset += count
                if count < len(span):
                    break
            else:
                return
    yield from islice(blocks, (offset - len(start)) // BLOCK_BYTES, None)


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


def _recoded(path: Path, blocks: Iterator[bytes], encoding: str | None) -> Iterator[bytes]:
    """Unless it is stated, the first block that is more than ASCII settles the encoding."""
    decoder, lines = None, 0
    for block in chain(filter(None, blocks), [b""]):
        if not encoding and not is_ascii_text(block):
            block += next(blocks, b"")  # its only letter beyond ASCII may be cut in two
            encoding = encoding_of(block)
            if not encoding.lower().startswith("utf"):
                note(f"{path}: read as {encoding}. If letters come out wrong, set encoding=.")
        if encoding:
            decoder = decoder or codecs.getincrementaldecoder(encoding)()
            try:
                block = decoder.decode(block, final=not block).removeprefix("\ufeff").encode()
            except UnicodeError as error:
                line = lines + block[: getattr(error, "start", 0)].count(b"\n") + 1
                raise UserError(
                    f"{path}, line {line}: it is not {encoding} text. Save it as UTF-8, "
                    "or set encoding= to its encoding, such as gb18030, cp1251 or cp1252."
                ) from None
        breaks = np.frombuffer(block, np.uint8) == ord("\n")  # bytes.count is far slower
        lines += int(np.count_nonzero(breaks))
        yield block


def code_page_of(path: Path) -> str | None:
    """The encoding that is guessed for a text file, unless it is ASCII or Unicode."""
    block = next((block for block in raw_blocks(path) if not is_ascii_text(block)), None)
    encoding = encoding_of(block) if block else "utf-8"
    return None if encoding.lower().startswith("utf") else encoding


def first_bytes(path: Path) -> bytes:
    """The start of the unpacked file, for telling its format."""
    return next(raw_blocks(path, FIRST_BYTES), b"")


def read_text(path: Path, encoding: str | None = None) -> str:
    return b"".join(text_blocks(path, encoding)).decode()
