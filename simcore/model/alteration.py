"""The changes to a cluster that people ask about, which each family makes in its own way."""

import re
from typing import Annotated, Any, NamedTuple

from pydantic import BeforeValidator

from simcore.inputs import limits
from simcore.inputs.errors import InputError, shown
from simcore.inputs.models import Count, Model


class Addition(NamedTuple):
    number: int  # of nodes, or whatever sizes the cluster; below 0 to remove some
    partition: str | None


class Move(NamedTuple):
    nodes: str | None  # by name, or else
    number: int  # so many of
    source: str | None  # this partition
    target: str


def _addition(value: Any) -> Addition:
    match = re.fullmatch(r"(?:(.+)=)?\s*([+-]?[0-9]{1,9})", str(value).strip())
    if match is None or not 0 < abs(int(match[2])) <= limits.UNITS:
        raise InputError(f"write a number, or PARTITION=NUMBER, as in 8, gpu=2 or gpu=-2; got {shown(value)}")
    return Addition(int(match[2]), match[1] and match[1].strip())


def _move(value: Any) -> Move:
    match = re.fullmatch(r"(?:([1-9][0-9]{0,8}):([^=\s]+)|([^=:\s]+))\s*=\s*(\S+)", str(value).strip())
    if match is None:
        raise InputError(f"write NODES=TO or N:FROM=TO, as in c[5-6]=debug or 2:batch=debug; got {shown(value)}")
    return Move(match[3], int(match[1] or 0), match[2], match[4])


class Alteration(Model):
    add_nodes: Annotated[Addition, BeforeValidator(_addition)] | None = None
    move: Annotated[Move, BeforeValidator(_move)] | None = None
    user_jobs: Count | None = None  # the most that each user may run at once
