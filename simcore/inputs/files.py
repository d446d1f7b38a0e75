"""Opening a log, plain or gzipped."""

import gzip
import re
import zlib
from collections import deque
from collections.abc import Iterator
from io import BufferedIOBase
from itertools import islice
from pathlib import Path

from simcore.inputs import limits
from simcore.inputs.errors import InputError

PARQUET = b"PAR1"

_WITHOUT_LINES = re.compile(PARQUET + rb'|(?:\xef\xbb\xbf)?\s*(?:\[\s*)?\{\s*"')  # or JSON
_PIECE = _LONGEST_LINE = 2**24
_PIECES_ON_TRUST = 16  # a longer file is checked to its end before any more of it is kept


def read_bytes(path: Path) -> bytes:
    """The file's content, decompressed."""
    try:
        with path.open("rb") as file:
            _check_size(path.stat().st_size)
            stream = gzip.GzipFile(fileobj=file) if file.peek(2)[:2] == b"\x1f\x8b" else file
            pieces = _pieces(stream)
            kept = list(islice(pieces, _PIECES_ON_TRUST))
            if len(kept) == _PIECES_ON_TRUST and file.seekable():
                deque(pieces, maxlen=0)
                stream.seek(0)
                kept, pieces = [], _pieces(stream)
            return b"".join([*kept, *pieces])
    except (EOFError, zlib.error, gzip.BadGzipFile):
        raise InputError("the gzip data is cut short or damaged; copy or download the file again") from None
    except OSError as error:
        raise InputError(f"cannot be read ({error.strerror}); check the path") from None


def _pieces(stream: BufferedIOBase) -> Iterator[bytes]:
    size, lines, is_text = 0, 0, True
    while piece := stream.read(_PIECE):
        is_text &= size > 0 or not _WITHOUT_LINES.match(piece)
        if is_text and len(piece) >= _LONGEST_LINE and b"\n" not in piece and b"\r" not in piece:
            raise InputError("has a line of over 16 MiB, the limit; is it the right file?")
        size, lines = size + len(piece), lines + is_text * piece.count(b"\n")
        _check_size(size)
        check_length(lines)
        yield piece


def _check_size(size: int) -> None:
    if size > limits.LOG_BYTES:
        raise InputError(f"holds more than {limits.LOG_BYTES / 2**30:g} GiB, the limit; export a shorter period")


def check_length(rows: int) -> None:
    if rows > limits.JOBS:
        raise InputError(f"has more than {limits.JOBS:,} rows, the limit; export a shorter period")


def decode(content: bytes) -> str:
    try:
        return content.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise InputError(
            f"line {line} is not UTF-8 text; save the file as UTF-8 (in a spreadsheet, 'CSV UTF-8')"
        ) from None
