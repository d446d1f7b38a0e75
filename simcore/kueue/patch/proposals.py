"""Reading proposed objects as a policy, and finding the policy that leads from one set of objects to another."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from simcore.inputs.errors import naming
from simcore.inputs.files import read_bytes
from simcore.kueue.reading.folder import gathered
from simcore.kueue.reading.unmodelled import Unmodelled
from simcore.kueue.settings.manifests import objects_in, parse_documents
from simcore.kueue.settings.objects import GROUP, Queues, new_manifest

_KIND = re.compile(rb'^[ -]{0,2}kind: |^\s*"kind": "List"', re.MULTILINE)


def is_manifest_file(path: Path) -> bool:
    """Tell whether a file holds Kueue's objects. A policy that has some under `objects` does not count."""
    try:
        content = path.read_bytes() if path.is_file() else b""
    except OSError:  # such as inline YAML that is too long for the name of a file
        return False
    return GROUP.encode() in content and bool(_KIND.search(content)) and not re.search(rb"(?m)^objects:", content)


def _as_objects(queues: Queues, api_version: str) -> list[dict[str, Any]]:
    flavors = [new_manifest(api_version, "ResourceFlavor", name, spec) for name, spec in queues.flavors.items()]
    return [*flavors, *queues.cohorts.values(), *queues.cluster_queues.values()]


def read_manifest_file(path: Path) -> dict[str, Any]:
    """Read a file of objects as the policy that puts them in place of those with the same names."""
    with naming(path):
        manifests, unmodelled = list(objects_in(parse_documents(read_bytes(path), is_json=False))), Unmodelled()
        queues, _ = gathered(manifests, unmodelled)
        queues.check()
    objects = _as_objects(queues, next((one["apiVersion"] for one in queues.owners()), f"{GROUP}/v1beta2"))
    # The file cannot say whether fair sharing is on.
    stored = vars(queues) | {"strategies": None}
    return {"policy": {"policy": "kueue", "objects": objects}, "queues": stored, "not_modelled": unmodelled.phrases()}


def towards(present: Mapping[str, Any], other: Mapping[str, Any]) -> dict[str, Any]:
    """Return the policy that turns the present objects into the other ones. It cannot remove a ClusterQueue."""
    now, then = (Queues(**one["queues"]) for one in (present, other))
    known = _as_objects(now, now.api_version)
    policy: dict[str, Any] = {"policy": "kueue"}
    changed = [one for one in _as_objects(then, now.api_version) if one not in known]
    changed += [one | {"spec": {}} for name, one in now.cohorts.items() if name not in then.cohorts and one["spec"]]
    if changed:
        policy["objects"] = changed
    if then.strategies is not None and bool(then.strategies) != bool(now.strategies):
        policy["fairSharing"] = bool(then.strategies)
    return policy
