"""The files of a site's folder, plain or gzipped, and the notices that reading them gives."""

import hashlib
from collections.abc import Iterable
from pathlib import Path

from simcore.inputs.errors import InputError, naming
from simcore.inputs.files import read_bytes
from simcore.site.settings.keys import SYNONYMS
from simcore.slurmconf.conf import Keys
from simcore.slurmconf.values import written


class Folder:
    def __init__(self, path: Path) -> None:
        self.path, self._hashes = path, dict[str, str]()
        self.notices: list[str] = []

    def note(self, notice: str) -> None:
        if notice not in self.notices:
            self.notices.append(notice)

    def content(self, name: str) -> bytes | None:
        """None if the file is absent or holds nothing."""
        path = next((path for path in (self.path / name, self.path / f"{name}.gz") if path.is_file()), None)
        if path is None:
            return None
        with naming(path.name):
            content = read_bytes(path).removeprefix(b"\xef\xbb\xbf")
        if b"\0" in content[:1000]:
            raise InputError(f"{path.name}, line 1: is not text in UTF-8; copy Slurm's output again")
        if b"\r" in content:
            content = content.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
        self._hashes[name] = hashlib.sha256(content).hexdigest()
        return content if content and not content.isspace() else None

    def text(self, name: str) -> str | None:
        content = self.content(name)
        return None if content is None else content.decode("utf-8", "replace")

    def output(self, name: str) -> str | None:
        """The text that scontrol printed, without a last line that was cut short."""
        text = self.text(name)
        if text is None or text.endswith("\n"):
            return text
        self.note(
            f"{name} stops in the middle of line {text.count(chr(10)) + 1}, which is left out; it may be cut short"
        )
        return text[: text.rfind("\n") + 1]

    def table(self, name: str, *needed: str) -> list[Keys] | None:
        """The rows of `--parsable2` output, by lower-case heading. Only the last field may hold a `|`."""
        lines = [(number, line) for number, line in enumerate((self.text(name) or "").split("\n"), 1) if line.strip()]
        if not lines:
            return None
        headings = lines[0][1].split("|")
        keys = [SYNONYMS.get(key, key) for key in (heading.strip().lower() for heading in headings)]
        if missing := [key for key in needed if key.lower() not in keys]:
            raise InputError(
                f"{name}, line {lines[0][0]}: is not a heading with {' and '.join(missing)}; collect it again, "
                "or remove the file"
            )
        rows: list[Keys] = []
        for number, line in lines[1:]:
            if len(cells := line.split("|", len(keys) - 1)) < len(keys):
                self.note(
                    f"{name}, line {number}, has {len(cells)} of {len(keys)} fields, and is left out; "
                    "it may be cut short"
                )
            elif cells != headings:
                place = f"{name}, line {number}"
                rows.append(
                    {
                        key: written(cell.rstrip(), f"{place}, {heading}")
                        for key, heading, cell in zip(keys, headings, cells)
                    }
                )
        return rows

    def missing(self, name: str, assumed: str) -> None:
        self.note(f"{name} is missing or empty, so {assumed}")

    @property
    def digest(self) -> str:
        """Of every file that has been read."""
        return hashlib.sha256(repr(sorted(self._hashes.items())).encode()).hexdigest()


def some(names: Iterable[object], most: int = 5) -> str:
    """The first few of some names, for a notice."""
    listed = [str(name) for name in names]
    return ", ".join(listed[:most]) + (f" and {len(listed) - most:,} more" if len(listed) > most else "")


def jobs_counted(count: int) -> str:
    return f"{count:,} job{'s' * (count != 1)}"
