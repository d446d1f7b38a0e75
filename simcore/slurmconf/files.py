"""The texts of `slurm.conf` and what it includes, as a run keeps them: line for line, with only the allowed keys."""

import re
from collections.abc import Iterator, Mapping
from pathlib import Path

from simcore.inputs.errors import InputError, naming
from simcore.inputs.files import read_bytes
from simcore.slurmconf.allowed import LINES, SETTINGS
from simcore.slurmconf.conf import DEEPEST_INCLUDE, Conf, Included, read_conf
from simcore.slurmconf.shapes import Keep, Shape, Shapes, shape_of
from simcore.slurmconf.values import Line, conf_lines

MAIN = "slurm.conf"
Files = Mapping[str, str]

_PAIR = re.compile(r'(?<!\S)(\w+)(\s*[-+*/]?=\s*)("[^"]*"?|\S*)')
_NEVER_READ = re.compile(r"slurmdbd\.conf|.*\.(key|pem|jwks)")


def kept_files(text: str, included: Included) -> dict[str, str]:
    """Return each file's allowed text by name, with `text` as `MAIN`. Each `Include` that was found names its copy."""
    files: dict[str, str] = {}

    def keep(name: str, content: str, above: tuple[str, ...]) -> None:
        lines: list[str] = []
        for line in conf_lines(content):
            place = f"{name}, line {line.number}"
            found = {} if line.included is None else included(line.included, place)
            for inner, inner_content in found.items():
                if inner in (name, *above) or len(above) == DEEPEST_INCLUDE:
                    raise InputError(f"{place}: files include each other without end; remove this Include")
                if inner not in files:
                    keep(inner, inner_content, (name, *above))
            includes = "\n".join(f"Include {inner}" for inner in found or filter(None, [line.included]))
            lines.append(includes or kept_pairs(line.text))
            lines += [""] * (line.number - len(lines))
        files[name] = "".join(f"{line}\n" for line in lines)

    keep(MAIN, text, ())
    return files


def kept_pairs(line: str, keep: Keep = Shape.kept, shapes: Shapes | None = None) -> str:
    """Return the allowed `Key=Value` pairs of one line. By default, its first key says which keys are allowed.

    >>> kept_pairs('NodeName=n[1-4] NodeAddr=10.0.0.[1-4] CPUs=8 Reason="ask Ann"')
    'NodeName=n[1-4] CPUs=8'
    """
    pairs, kept = _PAIR.findall(line), []
    for key, equals, written in pairs:
        if shape := shape_of(shapes or LINES.get(pairs[0][0].lower(), SETTINGS), key):
            quote = '"' * written.startswith('"')
            kept.append(f"{key}{equals}{quote}{keep(shape, written.strip(quote))}{quote}")
    return " ".join(kept).rstrip()


def on_disk(path: Path, text: str) -> Included:
    """Return a reader of what a `slurm.conf` includes. It may be a copy, so files beside it are preferred."""
    names = [value for line in conf_lines(text) for key, value in line.pairs if key.lower() == "clustername"]

    def included(name: str, place: str) -> dict[str, str]:
        named = Path(name.strip('"').replace("%c", names[-1].lower() if names else "%c"))
        own = [named] if not named.is_absolute() or named.is_relative_to(path.absolute().parent) else []
        for candidate in (*own, Path(named.parent.name, named.name), Path(named.name), named):
            with naming(f"{place}: {candidate}"):
                if not _NEVER_READ.fullmatch(named.name) and (path.parent / candidate).is_file():
                    return {str(candidate): read_bytes(path.parent / candidate).decode("utf-8-sig", "replace")}
        return {}

    return included


def walk(files: Files, name: str = MAIN) -> Iterator[tuple[str, Line]]:
    """Yield each line with its file's name, in Slurm's order. An `Include` is yielded only if its file is missing."""
    for line in conf_lines(files[name]):
        if line.included in files:
            yield from walk(files, str(line.included))
        else:
            yield name, line


def conf_of(files: Files) -> Conf:
    return read_conf(files[MAIN], MAIN, lambda name, place: {name: files[name]} if name in files else {})
