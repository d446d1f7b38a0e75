"""Reservations, and the times at which nodes were down or drained."""

import re

from simcore.inputs.dates import seconds_since_1970
from simcore.inputs.errors import some
from simcore.site.reading.folder import Folder
from simcore.site.settings.description import Outage, Reservation
from simcore.site.settings.hardware import Hardware
from simcore.slurmconf.conf import Conf, Keys, place_of, shown_records
from simcore.slurmconf.values import fault, hosts, is_set, tres

_PAST, _PRESENT, _EVENTS = "sacctmgr-reservation.psv", "scontrol-reservations.txt", "sacctmgr-events.psv"


def moment(value: str | None, default: int) -> int:
    if value is None or not is_set(value) or value.lower() == "unknown":
        return default
    try:
        return int(value) if re.fullmatch("[0-9]{9,10}", value) else int(seconds_since_1970(value))
    except ValueError:
        raise fault(value, "is not a time like 2025-03-01T14:30:00; collect again without SLURM_TIME_FORMAT") from None


def read_reservations(folder: Folder, conf: Conf, hardware: Hardware, closes: int) -> list[Reservation]:
    """The database has all that there have been, while scontrol has the nodes and flags of those that still are."""
    past, text = folder.table(_PAST, "Name", "TimeStart", "TimeEnd"), folder.text(_PRESENT)
    if past is None:
        folder.missing(_PAST, "there is taken to have been no reservation" + f" but those in {_PRESENT}" * bool(text))
    elif text is None:
        folder.missing(_PRESENT, f"the reservations are those in {_PAST}")
    present = {str(keys["reservationname"]): keys for keys in shown_records(text or "", _PRESENT, "reservationname")}
    rows = [
        present.get(row["name"], {}) | {key: value for key, value in row.items() if value}
        for row in folder.of_cluster(past or [], _PAST, conf.settings.get("clustername"))
    ]
    listed = {row.get("name") for row in rows}
    for name, keys in present.items():
        if not {"starttime", "endtime", "nodes"} <= keys.keys():
            folder.note(f"{place_of(keys)}: the record of the reservation {name} is not whole, and is left out")
        elif name not in listed:
            if moment(keys["starttime"], 0) < closes and past is not None:
                folder.note(f"{_PAST} lacks {name}, so it may be cut short; that of {_PRESENT} is used")
            if re.search("HOURLY|DAILY|WEEK", keys.get("flags", "")):
                folder.note(f"the reservation {name} recurs, but only its present turn is known")
            rows.append(keys | {"name": name, "timestart": keys["starttime"], "timeend": keys["endtime"]})
    found = []
    for row in rows:
        name, begin, end = str(row.get("name", "")), moment(row.get("timestart"), 0), moment(row.get("timeend"), closes)
        if odd := re.findall(r"TIME_FLOAT|MAGNETIC|FLEX|REPLACE\w*|ANY_NODES", row.get("flags", "").upper()):
            folder.note(f"the reservation {name} is taken as a plain one, though it has {some(odd)}")
        if "timestart" not in row or (end < begin <= closes):
            folder.note(f"{place_of(row)}: the reservation {name} has no start before its end, and is left out")
        elif (nodes := _reserved(folder, name, row, hardware)) and begin < end:
            found.append(Reservation(name=name, begin=begin, end=end, nodes=nodes))
    return sorted(set(found), key=lambda one: (one.begin, one.end, one.name))


def _reserved(folder: Folder, name: str, row: Keys, hardware: Hardware) -> tuple[str, ...]:
    listed = next((row[key] for key in ("nodenames", "nodename", "nodes") if is_set(row.get(key))), None)
    cpus = tres(row.get("tres")).get("cpu", 0)
    if listed is not None:
        chosen = hardware.among(listed)
        if strangers := hardware.strangers(listed):
            folder.note(f"the reservation {name} held {some(strangers)}, which the site no longer has")
        if 0 < cpus < hardware.cpus[chosen].sum() / 2:
            folder.note(f"the reservation {name} holds only some cores of its nodes, and is taken to hold them whole")
    else:
        chosen = (hardware.cpus[::-1].cumsum() - hardware.cpus[::-1] < cpus)[::-1]
        if chosen.any() and not chosen.all():
            folder.note(
                f"no file has the nodes of the reservation {name}, so its {cpus:,.0f} CPUs are taken to be the last"
            )
    return tuple(node for node, is_chosen in zip(hardware.names, chosen) if is_chosen)


def read_outages(folder: Folder, conf: Conf, hardware: Hardware, closes: int) -> list[Outage]:
    """One that has not ended is taken to end with the log."""
    rows = folder.table(_EVENTS, "NodeName", "TimeStart", "TimeEnd", "State")
    outages, gone = [], set()
    for row in folder.of_cluster(rows or [], _EVENTS, conf.settings.get("clustername")):
        state, begin, end = row["state"].upper(), moment(row["timestart"], 0), moment(row["timeend"], closes)
        if not is_out(state):
            continue
        if not begin or end < begin <= closes:
            folder.note(f"{place_of(row)}: has no start before its end, and is left out")
        for node in hosts(row["nodename"]) if 0 < begin < end else ():
            if node in hardware.number:
                outages.append(Outage(node=node, begin=begin, end=end, kills=state.startswith("DOWN")))
            else:
                gone.add(node)
    if gone:
        folder.note(f"{_EVENTS} has outages of {some(sorted(gone))}, which the site no longer has")
    recorded = {one.node for one in outages}
    ailing = [name for name in hardware.names if name not in recorded and is_out(conf.nodes[name].get("state", ""))]
    if rows is None:
        folder.missing(
            _EVENTS, "no node is taken to have been down or drained" + f", not even {some(ailing)}" * bool(ailing)
        )
    elif ailing:
        folder.note(f"{_EVENTS} has no outage of {some(ailing)}, now down or drained; each is taken to have been up")
    return outages


def is_out(state: str) -> bool:
    """A node that is powered down to save energy still takes jobs, and maintenance shows as a reservation."""
    return bool(re.search("DOWN|DRAIN|DRNG|FAIL", re.sub(r"POWER\w*", "", state.upper())))
