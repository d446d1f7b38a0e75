"""What each family of schedulers offers to the rest of the product."""

import re
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, NamedTuple, Protocol, TypedDict

import numpy as np
import pandas as pd
from pydantic import BeforeValidator

from simcore.inputs import limits
from simcore.inputs.errors import InputError, shown
from simcore.inputs.models import Count, Model
from simcore.inputs.times import DAY
from simcore.metrics.measures import Quantity, Replay
from simcore.model.enforcing import ClusterState, GpuAssignment
from simcore.model.settings import Cluster, ClusterLike, Policy, PolicyLike
from simcore.workload.readers.options import ReadOptions
from simcore.workload.readers.sheet import Sheet
from simcore.workload.table import Workload


class Addition(NamedTuple):
    number: int  # of nodes, or whatever sizes the cluster; below 0 to remove some
    partition: str | None


class Move(NamedTuple):
    nodes: str | None  # the names of the nodes to move; if None, `number` and `source` choose them
    number: int  # how many nodes to move
    source: str | None  # the partition to take them from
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
    """A change to a cluster that a user asks about, which each family makes in its own way."""

    add_nodes: Annotated[Addition, BeforeValidator(_addition)] | None = None
    move: Annotated[Move, BeforeValidator(_move)] | None = None
    user_jobs: Count | None = None  # the most that each user may run at once


class Hold(NamedTuple):
    """Something that may keep jobs waiting however many of the priced nodes there are, with a remedy to try."""

    cause: str  # limit, license, reservation or resources
    what: str  # such as "MaxJobsPU=2 of QOS normal"
    share: float | None  # of a replay's waiting, where that is known
    remedy: str  # completes "With ..."
    changes: Mapping[str, Any]  # the remedy, as keys of a policy
    add: Mapping[str, int]  # or as more nodes, under names that the market knows


class Market(Protocol):
    """The kinds of node that may be bought for a cluster, by name."""

    sizes: dict[str, int]  # how many nodes the partition that each kind joins has now
    kinds: dict[str, str]  # one node of each kind, in words
    units: dict[str, str]  # what one of each kind is called, such as "node" or "GPU"
    removed: list[str]  # the nodes that every purchase goes without

    def policy(self, add: Mapping[str, int], relieved: Hold | None = None) -> dict[str, Any]:
        """Return the policy with so many more nodes of each kind, and with the remedy for a hold."""

    def holds(self, replay: Replay) -> list[Hold]:
        """List what else may have kept jobs waiting in this replay."""


HORIZON = int(14 * DAY)  # the furthest that a playout looks ahead
HISTORY = int(28 * DAY)  # the furthest back that a playout's random draws look


class Future(NamedTuple):
    """One possible future of a cluster's queue, to be played out."""

    rows: np.ndarray  # of `Present.jobs`: all that are present, and then those that are submitted again
    delays: np.ndarray  # for each, how much later than it really was: 0 for those present
    runtimes: np.ndarray
    until: int  # when the playout ends
    phase: float  # from 0 to 1: how far the scheduler's own timers have run, which no record says


class Present(Protocol):
    """A cluster at the moment when its records were collected, from which starts are forecast.

    `jobs` has all that was known at `now` of each job so far, in order of submission:

    - `job_id`, `user`, `name`, `partition`, `submit` and `limit`;
    - `ran`, its seconds so far, and `is_whole`, whether that is its whole run time;
    - `is_present`, if it runs or may start, and `can_recur`, if its like could be submitted again;
    - `is_pending`, with the scheduler's own `reason` and `estimate`, and `blocked`: why it cannot start by itself.
    """

    now: int
    jobs: pd.DataFrame
    notices: list[str]

    def play(self, future: Future, awaited: np.ndarray) -> np.ndarray:
        """Return when each of the `awaited` rows of `jobs` starts, or infinity if it has not by the end."""


class Partition(TypedDict):
    """What a forecast needs to know of one partition, in plain values that a fitted forecaster stores."""

    nodes: list[list[float]]  # for each kind of node: how many there are, and its CPUs, memory in GB, and GPUs
    longest: float  # the time limit
    most_nodes: float  # for one job
    users: list[str] | None  # who may submit to it, or None for everyone
    is_default: bool


class Waits(NamedTuple):
    """The recorded waits of a cluster whose jobs may share nodes, including those of jobs that had not ended.

    `jobs` has a row for each run, in order of `eligible`. Its other columns are `start` and `end`, which are infinite
    if they had not come, `cpus`, `mem` in GB, `gpus`, `limit`, `user` and `partition`. Times are the workload's.
    """

    jobs: pd.DataFrame
    partitions: dict[str, Partition]
    unit: str  # what the workload's `nodes` column counts: nodes, cpus or gpus


class Simulator(Protocol):
    """One workload on one cluster, ready to be replayed under any of the family's policies.

    It may also have `assumptions(policy)`, which lists in sentences what a replay under that policy takes for granted,
    and `unfinished(policy)`, if a policy can drop jobs or cut them short.
    """

    workload: Workload  # without the jobs that this cluster cannot run

    def check(self, policy: Any) -> None:
        """Raise an input error if the policy needs something that the workload or cluster lacks."""

    def signature(self, policy: Any) -> Hashable:
        """Return a key that is equal for policies that must give the same replay of this workload."""

    def replay(self, policy: Any, playouts: bool, max_events: int) -> Replay:
        """Replay the workload. Raise `WorkLimitError` past `max_events` events, including those of playouts."""


class Correction(NamedTuple):
    """A wrong result that has been put right since a release. Each raises its family's revision by one."""

    what: str  # completes "since this run was stored, ..."
    touches: Callable[[Any], bool] = lambda policy: True  # whether it can change a typed policy's results
    # Whether it can change a stored run, given the summary of its log and its cluster.
    touches_log: Callable[[Mapping[str, Any], Mapping[str, Any]], bool] = lambda log, cluster: True


class SettingChange(TypedDict):
    """One setting that a patch changes, such as `PriorityWeightAge` from "1000" to "2000"."""

    key: str
    before: str
    after: str


class Patch(NamedTuple):
    """A policy as a change to a real scheduler's configuration, in plain values."""

    changes: list[SettingChange]
    lines: str  # those of the configuration file that change; anything else is a comment
    diff: str  # unified, after comments that say what it is of
    apply: str  # POSIX sh; `Terms.how_to_apply` says how it is run
    rollback: str
    hazards: list[str]  # a sentence for each way in which the change may do harm
    values: str  # YAML with the new keys and values, for a configuration manager such as Ansible
    by_hand: tuple[str, ...] = ()  # a sentence for each part of the policy that is no setting, and so is not applied
    lines_file: str = "change.conf"  # the name under which `lines` are saved
    has_whole_objects: bool = False  # whether `lines` also hold the settings that stay as they are
    other_files: Mapping[str, str] = {}  # by name

    def files(self) -> dict[str, bytes]:
        """Return the contents of the patch's folder, by file name."""
        texts = {"change.diff": self.diff, "change.yaml": self.values} | {self.lines_file: self.lines}
        texts |= {"apply.sh": self.apply, "rollback.sh": self.rollback, **self.other_files}
        return {name: text.encode() for name, text in texts.items() if text}


class Undoing(NamedTuple):
    """A site as it was before a change that no policy can undo, such as the addition of a queue."""

    workload: Workload  # the same jobs, with the earlier configuration as their site's own
    changes: list[SettingChange]  # from then to now
    assumptions: list[str]


class Configuration(NamedTuple):
    """The file that the real scheduler is configured by."""

    format: str  # its name in `pick --format`
    recognises: Callable[[Path], bool]
    read: Callable[[Path], dict[str, Any]]  # plain values, with the `policy` it sets and what is `not_modelled`
    write: Callable[[Mapping[str, Any], Mapping[str, Any] | None], str]  # a policy, against what `read` gave
    patch: Callable[[Mapping[str, Any], Mapping[str, Any] | None], Patch]  # the same change, as a patch
    # The policy that turns the first of two such configurations into the second.
    towards: Callable[[Mapping[str, Any], Mapping[str, Any]], dict[str, Any]]
    not_modelled: Callable[[Any], list[str]] = lambda policy: []  # of what a typed policy asks for
    # The size of the cluster that a policy from `read` describes, in the units that the log was read in.
    capacity: Callable[[Mapping[str, Any], Workload], int | None] = lambda policy, workload: None
    # Puts a site's jobs under an earlier configuration. It returns None wherever `towards` can lead back to that.
    undo: Callable[[Workload, Mapping[str, Any]], Undoing | None] = lambda workload, earlier: None


class Snapshots(NamedTuple):
    """How a table of running and queued jobs is played forward."""

    columns: Callable[[Sheet, dict[str, str]], dict[str, str]]  # fills in cells; gives the mapping to read them by
    play: Callable[[Workload, np.ndarray, float, ClusterLike, PolicyLike], tuple[np.ndarray, np.ndarray]]


class Starter(NamedTuple):
    """The settings that `init` proposes for one log, in addition to the family's defaults."""

    space: str | None = None
    baselines: tuple[str, ...] = ()  # policies to put first
    comments: tuple[str, ...] = ()
    guard: str | None = None  # the baseline against which the longest wait is limited
    metrics: tuple[str, ...] = ()  # to store beside the objectives
    objectives: tuple[str, ...] = ()  # in place of the family's
    limits: tuple[str, ...] = ()  # further constraints


class Folders(NamedTuple):
    """The functions of a family whose log is a folder that also holds the cluster and its policy."""

    read: Callable[[Path, ReadOptions], Workload]
    policy: str  # the one policy of the family, which a mapping need not name
    dials: Callable[[Workload], Any]  # what a search may change of the folder's configuration
    present: Callable[[Path, Any], Present]  # the folder's queue, to be played on under a policy
    # As recorded or, if the flag is set, as the workload's own columns say. Without it, those columns are all there is.
    waits: Callable[[Workload, bool], Waits] | None
    shakes: int  # how many replays with shaken arrivals `simulate` adds, to show the noise
    why: Callable[[Workload, str, bool], dict[str, Any]]  # of the job with this id; the flag lets other users be named
    health: Callable[[Workload, Callable[[int, int], None]], dict[str, Any]]  # with a progress callback
    recognises: Callable[[Path], bool] | None = None  # The family without it reads any folder that no other knows.
    # Makes or adds to a folder, given options and a function for notes. Slurm's is `search.collect` instead.
    collect: Callable[[Path, Mapping[str, Any], Callable[[str], None]], None] | None = None


class Terms(NamedTuple):
    """A scheduler's own words, for the commands and pages that families share. The defaults are Slurm's."""

    scheduler: str = "Slurm"
    partition: str = "partition"  # what `health`, `why` and forecasts give under that key
    account: str = "account"
    capacity: str = "nodes"  # what is used or stands idle
    how_to_apply: str = "On the controller: sh {apply} /etc/slurm. To undo that: sh {rollback} /etc/slurm"
    if_it_misfits: str | None = None  # what to do about a poor fit, in place of an audit or a calibration
    other_requests: str = "A shorter time limit, less memory or another partition"  # that `why` tries
    if_nothing_binds: str = (
        "No limit, licence or reservation explains that. Jobs may need another kind of node (--new-nodes) or more "
        "nodes than were tried (--most), or may be waiting only for the scheduler's next pass."
    )
    about_waits: str = (
        "A job waits from when it is eligible, so time spent on hold or behind a dependency is not counted."
    )
    about_partitions: str = "A node that is in two partitions counts in both, whichever partition's job ran on it."
    # The causes of waiting and the uses of capacity that can occur, each with a title and a meaning, if not Slurm's.
    causes: Mapping[str, Sequence[str]] | None = None
    uses: Mapping[str, Sequence[str]] | None = None

    def stored(self) -> dict[str, Any]:
        """Return the key by which a result in plain values carries these words. Slurm's need none."""
        return {} if self == Terms() else {"terms": self._asdict()}

    @classmethod
    def of(cls, result: Mapping[str, Any]) -> "Terms":
        return cls(**result.get("terms", {}))


class Audit(NamedTuple):
    """How a family checks its model against a log's recorded starts."""

    make: Callable[[Workload, Callable[[int, int], None], int], dict[str, Any]]  # with a progress callback, and workers
    key: Callable[[Workload], str]  # a hash that is equal for workloads whose audits must be


_SLURMS_TERMS = Terms()


@dataclass(frozen=True)
class Family:
    """Everything that code outside a family's package may know about that family."""

    name: str
    cluster: type[Cluster]
    policies: Mapping[str, type[Policy]]
    quantities: Mapping[str, Quantity]
    simulator: Callable[[Workload, Any], Simulator]
    objectives: tuple[str, ...]  # what `init` proposes
    baselines: Mapping[str, Mapping[str, Any]]  # the first is the one that gains are told against
    summary: tuple[str, ...]  # what `simulate` prints, where it can be measured
    size_column: str  # what makes a job big
    felt_as: str = "wait"  # the quantity by which a report tells who gains and who pays
    in_words: Callable[[Any], list[str]] | None = None  # a typed policy in short sentences, the gist first
    terms: Terms = _SLURMS_TERMS
    always_predicts: bool = False  # whether every replay gives each job a `predicted_end`
    sized_by_log: bool = False  # whether the size that a log states is a size for this family's cluster
    queues_requests: bool = False  # whether a job waits for units that it then holds for a time that it requested
    corrections: tuple[Correction, ...] = ()  # oldest first, and only ever added to
    configuration: Configuration | None = None
    snapshots: Snapshots | None = None
    folders: Folders | None = None
    audit: Audit | None = None
    # A cluster and a policy, as mappings, with an alteration made. Without it, a family can only change its size.
    altered: Callable[[Workload, dict[str, Any], dict[str, Any], Alteration], tuple[Any, Any]] | None = None
    # From the workload, the policy, the kinds that have a price, the new kinds among them, and the nodes to remove.
    market: Callable[[Workload, dict[str, Any], Sequence[str], Mapping[str, Any], Sequence[str]], Market] | None = None
    decide: Callable[[Any, ClusterState], GpuAssignment] | None = None  # for a typed policy in force on a real cluster
    job_table: Callable[[Replay], dict[str, Any]] | None = None  # the columns of `Schedule.jobs`, if not the usual
    # A cluster for a log that comes without one, and where it came from; None if the log is not this family's kind.
    guess_cluster: Callable[[Workload], tuple[dict[str, Any], str] | None] = lambda workload: None
    # The cluster that `init` writes for one that was given by its size alone, and what that assumes.
    completed_cluster: Callable[[Workload, dict[str, Any]], tuple[dict[str, Any], str] | None] = lambda *_: None
    starter: Callable[[Workload, bool, bool], Starter] = lambda workload, has_site_file, has_current: Starter()

    @property
    def revision(self) -> int:
        return 1 + len(self.corrections)


def by_name(*policies: type[Policy]) -> dict[str, type[Policy]]:
    return {policy.model_fields["policy"].default: policy for policy in policies}
