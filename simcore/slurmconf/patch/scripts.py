"""The scripts that make a change and undo it, put together from `steps.sh` and `edit.awk`."""

import hashlib
import shlex
from collections.abc import Iterable, Mapping
from importlib.resources import files
from typing import NamedTuple

from simcore.slurmconf.patch import database
from simcore.slurmconf.patch.changes import Change
from simcore.slurmconf.patch.edits import Edit


class Steps(NamedTuple):
    cluster: str
    edits: list[Edit]
    shown: Mapping[str, str]  # what `scontrol show config` must still say
    limits: list[Change]  # with `before` as sacctmgr must still show it
    restart: str  # the daemons that must be restarted, if reconfiguring is not enough


def comments(lines: Iterable[str]) -> str:
    return "".join(f"# {part}".rstrip() + "\n" for line in lines for part in line.splitlines() or [""])


def only_saying(header: list[str], message: str, status: int) -> str:
    return f"#!/bin/sh\n{comments(header)}printf '%s\\n' {shlex.quote(message)}{' >&2' * bool(status)}\nexit {status}\n"


def apply_script(header: list[str], steps: Steps) -> str:
    main = [
        "begin_applying",
        *(shlex.join(["expect_setting", key, value]) for key, value in steps.shown.items()),
        *(shlex.join(["expect_no_qos", one.name]) for one in steps.limits if not one.key),
        "each_limit expect_limit",
        "prepare",
        *(f"must {command}" for command in database.commands(steps.limits, steps.cluster)),
        "install_files",
        *_in_force(steps, "must scontrol reconfigure"),
        "finish_applying",
    ]
    usage = [
        "Usage: sh apply.sh [FOLDER OF slurm.conf], on the controller, as a user who may edit it and administer Slurm.",
        "It changes nothing unless the old values are still in force, and keeps what rollback.sh needs in that folder.",
    ]
    return _script([*header, "", *usage], steps, main)


def rollback_script(header: list[str], steps: Steps) -> str:
    again = 'scontrol reconfigure || say "slurmctld did not reconfigure. Restart slurmctld."'
    main = ["begin_rolling_back", "restore_files", *_in_force(steps, again), "finish_rolling_back"]
    usage = [
        "Usage: sh rollback.sh [FOLDER OF slurm.conf]. It undoes apply.sh, from what that kept in the folder.",
        "It changes nothing if a file or a limit has been changed again since.",
    ]
    if steps.limits:
        usage.append("It amounts to these, but that a limit which was inherited is inherited again:")
        usage += [f"  {command}" for command in database.commands(database.undoing(steps.limits), steps.cluster)]
    return _script([*header, "", *usage], steps, main)


def _in_force(steps: Steps, reconfigure: str) -> list[str]:
    if steps.restart:
        return [shlex.join(["say", f"Restart {steps.restart}: this change is not in force until then."])]
    return [reconfigure] * bool(steps.edits)


def _script(header: list[str], steps: Steps, main: list[str]) -> str:
    added = [one for one in steps.limits if not one.key]
    known = [one for one in steps.limits if one.key and not any(one[3:] == new[3:] for new in added)]
    limits = [
        '"$1" ' + shlex.join([str(number), *database.owner(one), one.key, one.before, database.argument(one)])
        for number, one in enumerate(known, 1)
    ]
    removals = [f"attempt {command}" for command in database.commands(database.undoing(added), steps.cluster)]
    values = {
        "patch": hashlib.sha256(repr(steps).encode()).hexdigest()[:12],
        "cluster": steps.cluster,
        "edits": "\n".join("\t".join(edit) for edit in steps.edits),
    }
    return "\n".join(
        [
            f"#!/bin/sh\n{comments(header)}set -u\n",
            "# Each edit is an action, a line, a key, its old value and its new one.",
            *(f"{name}={shlex.quote(value)}" for name, value in values.items()),
            "\n# Each limit is a number, its owner's kind, name and account, a key, its old value and its new one.",
            _function("each_limit", limits),
            _function("remove_new_qos", removals),
            f"editor={shlex.quote(_source('edit.awk'))}\n",
            _source("steps.sh"),
            'locate "$@"',
            *main,
            "",
        ]
    )


def _function(name: str, body: list[str]) -> str:
    return f"{name}() {{\n" + "".join(f"    {line}\n" for line in body or [":"]) + "}\n"


def _source(name: str) -> str:
    return files("simcore.slurmconf.patch").joinpath(name).read_text("utf-8")
