"""Rewriting a collected folder's text so that it names nobody, and replays as before."""

import re
from collections.abc import Callable, Mapping
from functools import cache, partial

from search.collect.pseudonyms import Census, Kind, Rename
from simcore.inputs.errors import InputError
from simcore.slurmconf.submit_line import ESCAPED_BAR, scheduling_options
from simcore.slurmconf.syntax import conf_lines

_TABLES = {
    *("sacct.psv", "squeue.psv", "sshare.psv", "sacctmgr-assoc.psv", "sacctmgr-assoc-tree.psv", "sacctmgr-qos.psv"),
    *("sacctmgr-reservation.psv", "sacctmgr-events.psv"),
}
_RECORDS = {"scontrol-nodes.txt", "scontrol-partitions.txt", "scontrol-reservations.txt"}

# Columns, keys and options whose values are lists of names, in lower case.
_NAMES_OF = {
    Kind.USER: "user users allowusers denyusers owner slurmuser slurmduser accountingstorageuser jobcompuser",
    Kind.ACCOUNT: "account accounts parentname allowaccounts denyaccounts",
    Kind.GROUP: "groups allowgroups denygroups",
    Kind.RESERVATION: "reservation reservationname",
    Kind.PARTITION: "partition partitions partitionname alternate suspendexcparts allowedpartitions",
    Kind.QOS: "qos defqos preempt allowqos denyqos",
}
_KIND_OF = {key: kind for kind, keys in _NAMES_OF.items() for key in keys.split()}
_KIND_OF_NAME_IN = {"sacctmgr-qos.psv": Kind.QOS, "sacctmgr-reservation.psv": Kind.RESERVATION}
_FREE_KEYS = {"reason", "comment", "extra", "mcs_label", "mcsparameters", "maildomain", "lineage"}
_SLURMS_REASONS = {"Cluster Registered TRES", "cold-start", "Not responding", "Node unexpectedly rebooted"}
_REMOVED = "removed"

_LISTED_NAME = re.compile(r"(^\s*|,)([-+]?)([^,]*?)(?:\(\d+\))?(?=,|$)")  # sshare indents; a user may carry a uid
_PAIR = re.compile(r'(?<!\S)(\w+)(\s*=)("[^"]*"|\S*)')
_SPACED_PAIR = re.compile(r'(?<!\S)(\w+)(\s*=\s*)("[^"]*"|\S*)')
_SHOWN_SETTING = re.compile(r"^(\w+)( *= )(.*)", re.MULTILINE)
# scontrol does not quote these, and they may run over several lines: to the next key or the end of the record.
_FREE_LINES = re.compile(r"(?<!\S)(Reason|Comment|Extra)=.*(?:\n(?! +\w+=|(?:Node|Reservation)Name=).+)*")
_PATH = re.compile(r"(?<![^\s,=:\"])/[^\s,\"]*")


def anonymised(texts: Mapping[str, str]) -> tuple[dict[str, str], list[str]]:
    """The files by their new names, and the names of those left out because their form is not known."""
    census = Census()
    known = _rewriters(texts)
    for name, rewrite in known.items():
        rewrite(texts[name], census.count)
    rename = census.pseudonyms()
    copies = {rename(Kind.FILE, name): rewrite(texts[name], rename) for name, rewrite in known.items()}
    return copies, [name for name in texts if name not in known]


def _rewriters(texts: Mapping[str, str]) -> dict[str, Callable[[str, Rename], str]]:
    rewriters: dict[str, Callable[[str, Rename], str]] = {
        "collected.txt": lambda text, rename: text,
        "scontrol-config.txt": _shown_config,
        **dict.fromkeys(_RECORDS, _records),
        **{name: partial(_table, name) for name in _TABLES},
    }
    confs = ["slurm.conf", "gres.conf"]
    while confs:
        if (name := confs.pop()) not in rewriters:
            rewriters[name] = _conf
            confs += [line.included for line in conf_lines(texts.get(name, "")) if line.included]
    return {name: rewriters[name] for name in texts if name in rewriters}


def _names(kind: Kind, listed: str, rename: Rename) -> str:
    return _LISTED_NAME.sub(lambda match: match[1] + match[2] + rename(kind, match[3]), listed)


def _table(file: str, text: str, rename: Rename) -> str:
    header, *lines = text.removesuffix("\n").split("\n")
    columns = [column.lower().replace(" ", "") for column in header.split("|")]
    rewriters = {at: cache(rewrite) for at, column in enumerate(columns) if (rewrite := _cell(file, column, rename))}
    loose = columns.index("constraints") if "constraints" in columns else len(columns) - 1  # the one that may hold |
    rows = [header]
    for number, line in enumerate(lines, 2):
        cells = line.split("|")
        if (extra := len(cells) - len(columns)) < 0:
            if file == "sacctmgr-events.psv":  # the rest of a reason with a line break
                continue
            raise InputError(f"{file}, line {number} has too few fields; collect the folder again")
        cells[loose : loose + extra + 1] = ["|".join(cells[loose : loose + extra + 1])]
        for at, rewrite in rewriters.items():
            cells[at] = rewrite(cells[at])
        rows.append("|".join(cells))
    return "\n".join(rows) + "\n"


def _cell(file: str, column: str, rename: Rename) -> Callable[[str], str] | None:
    """How to rewrite a column, or None if it names nobody."""
    if kind := _KIND_OF_NAME_IN.get(file) if column == "name" else _KIND_OF.get(column):
        return lambda cell: _names(kind, cell, rename)
    if column in ("jobname", "name"):
        return partial(rename, Kind.JOB)
    if column == "submitline":
        return lambda cell: _submit_line(cell, rename)
    if column == "state":
        return partial(re.compile(r" by (?!0$).*").sub, "")  # CANCELLED by a uid
    if column == "reason" and file == "sacctmgr-events.psv":
        return lambda cell: cell if not cell or cell in _SLURMS_REASONS else _REMOVED
    if column == "reason":  # one word of Slurm's own, perhaps with details; or whatever an administrator wrote
        return lambda cell: word[0] if (word := re.match(r"[A-Z][A-Za-z]+(?=,|$)|$", cell)) else _REMOVED
    return (lambda cell: "") if column in _FREE_KEYS else None


def _submit_line(line: str, rename: Rename) -> str:
    if not line:
        return line
    program = line.partition(" ")[0].rpartition("/")[2]
    words = [program if program in ("srun", "salloc") else "sbatch"]
    for option, value in scheduling_options(line).items():
        if option in ("nodelist", "exclude") and "/" in value:  # the path of a file of nodes
            continue
        kept = _names(_KIND_OF[option], value, rename) if option in _KIND_OF else value.replace("|", ESCAPED_BAR)
        words.append(f"--{option}={kept}" if kept else f"--{option}")
    return " ".join(words)


def _setting(match: re.Match[str], rename: Rename) -> str:
    key, value = match[1].lower(), match[3]
    if key in _KIND_OF and not (key == "partitionname" and value.upper() == "DEFAULT"):
        value = _names(_KIND_OF[key], value.strip('"'), rename)
    elif key in _FREE_KEYS and value not in ("(null)", "N/A"):
        value = _REMOVED
    elif key in ("file", "multiplefiles"):  # gres.conf counts devices by their files
        value = _PATH.sub(lambda path: f"/dev/{path[0].rpartition('/')[2]}", value)
    else:
        value = _PATH.sub(f"/{_REMOVED}", value)
    return match[1] + match[2] + value


def _shown_config(text: str, rename: Rename) -> str:
    return _SHOWN_SETTING.sub(partial(_setting, rename=rename), text)


def _records(text: str, rename: Rename) -> str:
    return _PAIR.sub(partial(_setting, rename=rename), _FREE_LINES.sub(rf"\1={_REMOVED}", text))


def _conf(text: str, rename: Rename) -> str:
    lines = [
        f"Include {rename(Kind.FILE, line.included)}"
        if line.included
        else _SPACED_PAIR.sub(partial(_setting, rename=rename), line.text)
        for line in conf_lines(text)
    ]
    return "".join(f"{line}\n" for line in lines)
