"""Turning requests into *shapes*: for a request in a partition, the nodes that suit it and the amounts it counts as."""

from collections import Counter
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from simcore.kernel.bits import as_words
from simcore.kernel.jit import NONE, records
from simcore.site.engine.records import AMOUNTS, BLOCKS, FIRST_FIT, LEAST_LOADED, NODE, RUNS, SHAPE, TREE
from simcore.site.settings.description import WHOLE_MEMORY, Configuration, Request, default_memory, per_gpu_default
from simcore.site.settings.hardware import Hardware, Node, has_features
from simcore.site.settings.parameters import Parameters
from simcore.site.settings.topology import Topology, topology_of
from simcore.site.tables.pools import Pools, Want
from simcore.site.tables.topology import TopologyTables, could_hold, nodes_below, topology_tables, with_other_nodes
from simcore.slurmconf import defaults
from simcore.slurmconf.conf import Keys
from simcore.slurmconf.values import is_yes, located, tres_weights, whole_number

_NEED = (
    "mask",
    "useful",
    "exclusive",
    "cpus_per_task",
    "cpus_per_node",
    "mem_per_node",
    "mem_per_cpu",
    "first_want",
    "wants",
    "rows",
    "shares",
    "preemptor",
)


class Shaped(NamedTuple):
    """One request, worked out for one partition."""

    fields: dict[str, Any]  # of a `SHAPE`
    asked: dict[str, float]  # by TRES, as ReqTRES would have it
    held: dict[str, float]  # the least that it holds, as `AMOUNTS`
    fits: bool
    fits_topology: bool


def tres_by_node(wants: Iterable[tuple[str, str, int]]) -> dict[str, int]:
    """Count a job's GRES on each node as TRES. One that has a type counts both with and without it."""
    found: Counter[str] = Counter()
    for name, kind, count in wants:
        found.update(dict.fromkeys({f"gres/{name}", f"gres/{name}" + f":{kind}" * bool(kind)}, count))
    return dict(found)


def _rows(partition: Keys, request: Request) -> int:
    """Return how many jobs may share each of this job's CPUs, by the partition's OverSubscribe."""
    value = partition.get("oversubscribe", "")
    mode, _, count = value.upper().partition(":")
    if mode == "FORCE" or (mode == "YES" and request.oversubscribe):
        return max(whole_number(located(count, getattr(value, "place", "OverSubscribe")), 4, 2**15), 1)
    return 1


def is_for_one_user(partition: Keys) -> bool:
    """Tell whether a partition keeps each node for one user."""
    return is_yes(partition.get("exclusiveuser"))


def _gives_whole_nodes(partition: Keys) -> bool:
    """Tell whether a partition gives each job whole nodes."""
    return partition.get("oversubscribe", "").upper() == "EXCLUSIVE"


class Shapes:
    """The shapes that have been asked for so far, numbered in order.

    `suspends` says whether any job may take the CPUs of another by suspending it.
    """

    def __init__(
        self, configuration: Configuration, parameters: Parameters, hardware: Hardware, suspends: bool
    ) -> None:
        self._conf, self._parameters, self._hardware = configuration.conf, parameters, hardware
        self._known_topologies, self._suspends = configuration.topology, suspends
        caps = {name: whole_number(keys.get("maxcpuspernode"), 0) for name, keys in self._conf.partitions.items()}
        self.pools = Pools(hardware.kinds, {name: most for name, most in caps.items() if most})
        self._masks = [members.tobytes() for members in hardware.partitions.values()]
        self._mask_numbers = {mask: number for number, mask in enumerate(self._masks)}
        self._numbers: dict[tuple[Request, str, int], int] = {}
        self._needs: dict[tuple[object, ...], int] = {}
        self._topologies: dict[Topology, int] = {}
        self._topology_numbers: dict[str, int] = {}
        self._below: dict[int, np.ndarray] = {}  # by topology
        self._suited: dict[tuple[int, int], np.ndarray] = {}  # by topology and mask, each switch's or block's nodes
        self.listed: list[Shaped] = []

    def number(self, request: Request, partition: str, preemptor: int) -> int:
        """Return the shape of a request in a partition. `preemptor` is its class if it might preempt there."""
        if (key := (request, partition, preemptor)) not in self._numbers:
            shaped = self._shape(self._with_defaults(request, partition), request, partition)
            fields = shaped.fields
            fields["preemptor"] = preemptor
            fields["need"] = self._needs.setdefault(tuple(fields[name] for name in _NEED), len(self._needs))
            if fields["rows"] > 1:
                self.listed.append(shaped._replace(fields=fields | {"rows": 1}))
                fields["unshared"] = len(self.listed) - 1
            self._numbers[key] = len(self.listed)
            self.listed.append(shaped)
        return self._numbers[key]

    def _threads(self, node: Node) -> int:
        return node.threads if self._parameters.by_core else 1

    def _with_defaults(self, request: Request, partition: str) -> Request:
        """Fill in the CPUs and memory that a job left to the partition's defaults."""
        gpus = request.all_gpus_per_node
        cpus, memory = (gpus * per_gpu_default(self._conf, partition, key) for key in ("defcpupergpu", "defmempergpu"))
        if request.cpus_follow_gpus and cpus * request.nodes > request.cpus:
            request = request._replace(cpus=cpus * request.nodes, cpus_per_node=cpus, is_elastic=False)
        if request.mem_per_node or request.mem_per_cpu:
            return request
        per_node, per_cpu = (memory, 0) if memory else default_memory(self._conf, partition)
        return request._replace(mem_per_node=per_node, mem_per_cpu=per_cpu)

    def _usable(self, request: Request, node: Node, cap: int) -> int:
        """Return how many CPUs of the request an idle node could take, GRES aside."""
        if node.mem < request.mem_per_node or not has_features(request.features, node.features):
            return 0
        cpus = min(node.cpus, cap, node.mem // request.mem_per_cpu if request.mem_per_cpu else cap)
        cpus -= cpus % self._threads(node)
        return (
            request.cpus_per_node * (cpus >= request.cpus_per_node)
            if request.cpus_per_node
            else cpus - cpus % request.cpus_per_task
        )

    def _usable_by_node(self, request: Request, given: Request, partition: str, wants: tuple[Want, ...]) -> np.ndarray:
        hardware, cap = self._hardware, self.pools.cpu_cap(partition)
        if not self._parameters.counts_memory:  # a node then need only have as much as one task or the job asks for
            request = request._replace(mem_per_cpu=0, mem_per_node=max(given.mem_per_node, given.mem_per_cpu))
        by_kind = [
            self._usable(request, node, cap) * self.pools.could_meet(kind, wants)
            for kind, node in enumerate(hardware.kinds)
        ]
        usable = hardware.each(by_kind) * hardware.partitions[partition] * ~hardware.among(request.not_on)
        return usable * hardware.among(request.only_on) if request.only_on else usable

    def _shape(self, request: Request, given: Request, partition: str) -> Shaped:
        """Work out the shape of a `request`, which is the `given` one with its defaults filled in."""
        hardware, counts_memory, keys = self._hardware, self._parameters.counts_memory, self._conf.partitions[partition]
        per_node, per_cpu = request.mem_per_node, request.mem_per_cpu
        wants = self.pools.known(
            [Want("gpu", request.gpu_type, request.gpus_per_node), *(Want(*one) for one in request.gres)]
        )
        usable = self._usable_by_node(request, given, partition, wants)
        most = max(request.cpus // request.cpus_per_task, request.nodes) if request.is_elastic else request.nodes
        useful = max(request.cpus - (most - 1) * int(usable.max()), 1)
        members = usable >= useful
        fewest = max(int(np.sort(usable)[::-1].cumsum().searchsorted(request.cpus)) + 1, request.nodes)
        exclusive = request.exclusive or self._parameters.whole_nodes or _gives_whole_nodes(keys)
        kinds = [hardware.kinds[kind] for kind in np.unique(hardware.kind_of[members])] or hardware.kinds
        memory = (kinds[0].mem if per_node == WHOLE_MEMORY else per_node) * request.nodes + per_cpu * request.cpus
        each = tres_by_node(wants)
        gpus, bills = each.get("gres/gpu", 0), self._bills(request, each, kinds, keys.get("tresbillingweights"))
        threads, parts = min(map(self._threads, kinds)), request.nodes if request.cpus_per_node else 1
        cores = max(-(-request.cpus // (parts * threads)) * parts, request.nodes)
        held: dict[str, float] = {
            "cpus": max(cores * threads, exclusive * fewest * min(node.cpus for node in kinds)),
            "mem": memory * counts_memory,
            "nodes": fewest,
            "gpus": gpus * request.nodes,
        }
        if per_node == WHOLE_MEMORY:
            held["mem"] = min(node.mem for node in kinds) * fewest * counts_memory
        costs = [amount * bills[f"{name.rstrip('s')}_bill"] for name, amount in held.items()]
        held["billing"] = (max(costs) if bills["bills_most"] else sum(costs)) + bills["license_bill"]
        rows, most = _rows(keys, request), min(most, len(usable))
        fields = {
            **{name: getattr(request, name) for name in ("cpus", "cpus_per_task", "cpus_per_node")},
            **bills,
            **dict(zip(("first_want", "wants"), self.pools.place(wants, partition))),
            **self._choice(request, partition, fewest, most),
            **{"mask": self._mask(members), "fewest": fewest, "min_nodes": request.nodes, "max_nodes": most},
            **{"useful": useful, "mem_per_node": per_node * counts_memory, "mem_per_cpu": per_cpu * counts_memory},
            **{"gpus_per_node": gpus, "exclusive": exclusive, "names_nodes": bool(request.only_on)},
            **{"rows": rows, "unshared": NONE, "shares": rows > 1, "overdraws": rows > 1 or self._suspends},
        }
        ignores_size = most == 1 and fields["choice"] in (FIRST_FIT, TREE, BLOCKS)
        fields["is_all_or_none"] = ignores_size or request.cpus_per_node == useful
        asked: dict[str, float] = {
            **{"cpu": given.cpus, "mem": memory, "node": request.nodes, "billing": held["billing"]},
            **{what: count * request.nodes for what, count in each.items()},
            **{f"license/{name}": count for name, count in request.licenses},
        }
        if not (fits_topology := self._fits_topology(fields, members)):  # in case it is let run, having really run
            fields |= {"choice": RUNS, "switches": 0}
        return Shaped(fields, asked, held, fits=fewest <= min(most, members.sum()), fits_topology=fits_topology)

    def _fits_topology(self, fields: dict[str, Any], members: np.ndarray) -> bool:
        """Tell whether some part of the network has enough of the nodes that suit a job."""
        number, mask = fields["topology"], fields["mask"]
        if fields["choice"] < TREE or fields["fewest"] == 1:
            return True
        topology = list(self._topologies)[number]
        if number not in self._below:
            self._below[number] = nodes_below(topology, self._hardware)
        if (number, mask) not in self._suited:
            self._suited[number, mask] = np.count_nonzero(self._below[number] & members, axis=1)
        return could_hold(topology, self._suited[number, mask], fields["fewest"], fields["segment"])

    def _choice(self, request: Request, partition: str, fewest: int, most: int) -> dict[str, int]:
        """Say by which rule the job's nodes are chosen, in the order of Slurm's precedence."""
        keys, parameters = self._conf.partitions[partition], self._parameters
        topology = topology_of(self._known_topologies, keys)
        is_least_loaded = parameters.least_loaded or is_yes(keys.get("lln"))
        if most == 1 and parameters.version >= defaults.FIRST_FIT and not is_least_loaded:
            choice = FIRST_FIT
        elif topology.kind == "block":
            choice = BLOCKS
        elif is_least_loaded:
            choice = LEAST_LOADED
        else:
            choice = TREE if topology.kind == "tree" and (request.switches or not topology.is_optional) else RUNS
        if choice >= TREE and partition not in self._topology_numbers:
            members = np.array(self._hardware.names)[self._hardware.partitions[partition]]
            nodes = members.tolist() if "topology" in keys else self._hardware.names
            whole = with_other_nodes(topology, nodes)
            self._topology_numbers[partition] = self._topologies.setdefault(whole, len(self._topologies))
        is_divided = request.segment and fewest == request.nodes and fewest % request.segment == 0
        return {
            "choice": choice,
            "topology": self._topology_numbers.get(partition, NONE),
            "switches": request.switches * (choice == TREE),
            "switch_wait": request.switch_wait,
            "segment": request.segment if is_divided else fewest,
        }

    def _bills(self, request: Request, each: dict[str, int], kinds: list[Node], text: str | None) -> dict[str, Any]:
        """Work out the billing weights. An untyped GPU is billed as the only type that the job could get, if so."""
        weights = tres_weights(text) or {"cpu": 1.0}
        types = {request.gpu_type} if request.gpu_type else {kind for node in kinds for kind, _ in node.gpus}
        by_type = weights.get(f"gres/gpu:{min(types)}", 0.0) if len(types) == 1 else 0.0
        most = "MAX_TRES" in self._parameters.flags
        others = [weights.get(what, 0.0) * count for what, count in each.items() if not what.startswith("gres/gpu")]
        return {
            **{f"{name}_bill": weights.get(name, 0.0) for name in ("cpu", "mem")},
            "node_bill": (max if most else sum)([weights.get("node", 0.0), *others]),
            "gpu_bill": (max if most else sum)([weights.get("gres/gpu", 0.0), by_type]),
            "license_bill": sum(weights.get(f"license/{name}", 0.0) * count for name, count in request.licenses),
            "bills_most": most,
        }

    def _mask(self, members: np.ndarray) -> int:
        if self._mask_numbers.setdefault(members.tobytes(), len(self._masks)) == len(self._masks):
            self._masks.append(members.tobytes())
        return self._mask_numbers[members.tobytes()]

    def masks(self) -> np.ndarray:
        return np.array([as_words(np.frombuffer(mask, bool)) for mask in self._masks])

    def shapes(self) -> np.ndarray:
        return np.array([tuple(one.fields[name] for name in SHAPE.names or ()) for one in self.listed], SHAPE)

    def amounts(self) -> np.ndarray:
        return np.array([tuple(one.held[name] for name in AMOUNTS.names or ()) for one in self.listed], AMOUNTS)

    def nodes(self) -> np.ndarray:
        hardware, kinds = self._hardware, self._hardware.kinds
        return records(
            NODE,
            len(hardware.names),
            cpus=hardware.cpus,
            threads=hardware.each([self._threads(node) for node in kinds]),
            mem=hardware.each([node.mem for node in kinds]),
            gpus=hardware.gpus,
            kind=hardware.kind_of,
            weight=2 * hardware.each([node.weight for node in kinds]),
        )

    def topologies(self) -> TopologyTables:
        return topology_tables(list(self._topologies), self._hardware)
