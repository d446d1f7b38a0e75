"""The collecting script, put together from `collect.sh` and the awk programs beside it."""

import shlex
from importlib.resources import files
from os import PathLike, fspath

from search.collect.period import Moment, Period

_SETTINGS_GO_HERE = "# SETTINGS\n"


def collecting_script(period: Period, out: str | PathLike[str]) -> str:
    """Plain POSIX sh that fills the folder `out`, or the one given as its argument."""
    settings = {
        "out": shlex.quote(fspath(out)),
        "since": _arithmetic(period.since),
        "until": _arithmetic(period.until),
        "rows_awk": shlex.quote(_source("secrets.awk") + _source("rows.awk")),
        "config_awk": shlex.quote(_source("secrets.awk") + _source("config.awk")),
    }
    lines = "".join(f"{name}={value}\n" for name, value in settings.items())
    return _source("collect.sh").replace(_SETTINGS_GO_HERE, lines)


def _arithmetic(moment: Moment) -> str:
    return f"$((now - {moment.seconds}))" if moment.is_relative else str(moment.seconds)


def _source(name: str) -> str:
    return files("search.collect").joinpath(name).read_text("utf-8")
