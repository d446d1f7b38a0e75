"""Reservations, and the times at which nodes were down or drained."""

import re

from simcore.inputs.dates import seconds_since_1970
from simcore.site.reading.folder import Folder, some
from simcore.site.settings.description import Outage, Reservation
from simcore.site.settings.hardware import Hardware
from simcore.slurmconf.conf import Keys, shown_records
from simcore.slurmconf.values import fault, hosts, is_set, tres

_PAST, _PRESENT, _EVENTS = "sacctmgr-reservation.psv", "scontrol-reservations.txt", "sacctmgr-events.psv"


def moment(value: str | None, default: int) -> int:
    if value is None or not is_set(value) or value.lower() == "unknown":
        return default
    try:
        return int(value) if re.fullmatch("[0-9]{9,10}", value) else int(seconds_since_1970(value))
    except ValueError:
        raise fault(value, "is not a time like 2025-03-01T14:30:00; collect again without SLURM_TIME_FORMAT") from None


def read_reservations(folder: Folder, hardware: Hardware, closes: int) -> list[Reservation]:
    """The database has all that there have been, while scontrol has the nodes and flags of those that still are."""
    past, text = folder.table(_PAST, "Name", "TimeStart", "TimeEnd"), folder.output(_PRESENT)
    if past is None:
        folder.missing(_PAST, "there is taken to have been no reservation" + f" but those in {_PRESENT}" * bool(text))
    elif text is None:
        folder.missing(_PRESENT, f"the reservations are those in {_PAST}")
    present = {str(keys["reservationname"]): keys for keys in shown_records(text or "", _PRESENT, "reservationname")}
    rows = [present.get(row["name"], {}) | {key: value for key, value in row.items() if value} for row in past or ()]
    listed = {row.get("name") for row in rows}
    for name, keys in present.items():
        if name not in listed and "endtime" in keys:
            rows.append(keys | {"name": name, "timestart": keys["starttime"], "timeend": keys["endtime"]})
    found = []
    for row in rows:
        name, begin, end = str(row.get("name", "")), moment(row.get("timestart"), 0), moment(row.get("timeend"), closes)
        if odd := re.findall(r"TIME_FLOAT|MAGNETIC|FLEX|REPLACE\w*|ANY_NODES", row.get("flags", "").upper()):
            folder.note(f"the reservation {name} is taken as a plain one, though it has {some(odd)}")
        if (nodes := _reserved(folder, name, row, hardware)) and begin < end:
            found.append(Reservation(name=name, begin=begin, end=end, nodes=nodes))
    return sorted(set(found), key=lambda one: (one.begin, one.end, one.name))


def _reserved(folder: Folder, name: str, row: Keys, hardware: Hardware) -> tuple[str, ...]:
    listed = next((row[key] for key in ("nodenames", "node name", "nodename", "nodes") if is_set(row.get(key))), None)
    cpus = tres(row.get("tres")).get("cpu", 0)
    if listed is not None:
        chosen = hardware.among(listed)
        if 0 < cpus < hardware.cpus[chosen].sum() / 2:
            folder.note(f"the reservation {name} holds only some cores of its nodes, and is taken to hold them whole")
    else:
        chosen = (hardware.cpus[::-1].cumsum() - hardware.cpus[::-1] < cpus)[::-1]
        if chosen.any() and not chosen.all():
            folder.note(
                f"no file has the nodes of the reservation {name}, so its {cpus:,.0f} CPUs are taken to be the last"
            )
    return tuple(node for node, is_chosen in zip(hardware.names, chosen) if is_chosen)


def read_outages(folder: Folder, hardware: Hardware, nodes: dict[str, Keys], closes: int) -> list[Outage]:
    """One that has not ended is taken to end with the log."""
    rows = folder.table(_EVENTS, "TimeStart", "TimeEnd", "State")
    if rows is None:
        ailing = [name for name, keys in nodes.items() if re.search("DOWN|DRAIN|FAIL", keys.get("state", "").upper())]
        folder.missing(
            _EVENTS, "no node is taken to have been down or drained" + f", not even {some(ailing)}" * bool(ailing)
        )
    outages = []
    for row in rows or ():
        state, begin, end = row["state"].upper(), moment(row["timestart"], 0), moment(row["timeend"], closes)
        # A node that is powered down to save energy still takes jobs, and maintenance shows as a reservation.
        if re.search("DOWN|DRAIN|DRNG|FAIL", re.sub(r"POWER\w*", "", state)) and begin < end:
            for node in hosts(row.get("nodename", row.get("node name"))):
                if node in hardware.number:
                    outages.append(Outage(node=node, begin=begin, end=end, kills=state.startswith("DOWN")))
    return outages
