"""Opening a log, plain or gzipped."""

import gzip
import zlib
from pathlib import Path

from simcore import limits
from simcore.errors import InputError

_PIECE = 2**24


def read_bytes(path: Path) -> bytes:
    """The file's content, decompressed."""
    pieces: list[bytes] = []
    try:
        with path.open("rb") as file:
            stream = gzip.GzipFile(fileobj=file) if file.peek(2)[:2] == b"\x1f\x8b" else file
            size = path.stat().st_size
            while size <= limits.LOG_BYTES and (piece := stream.read(_PIECE)):
                pieces.append(piece)
                size = max(size, stream.tell() if stream.seekable() else len(pieces) * _PIECE)
    except (EOFError, zlib.error, gzip.BadGzipFile):
        raise InputError("the gzip data is cut short or damaged; copy or download the file again") from None
    except OSError as error:
        raise InputError(f"cannot be read ({error.strerror}); check the path") from None
    if size > limits.LOG_BYTES:
        raise InputError(f"holds more than {limits.LOG_BYTES / 2**30:g} GiB, the limit; export a shorter period")
    return b"".join(pieces)


def decode(content: bytes) -> str:
    try:
        return content.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise InputError(f"line {line} is not UTF-8 text; save the file as UTF-8, plain or gzipped") from None
