"""From a file or a mapping, with `--set` changes, to an experiment."""

import copy
from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import Any, TypeAlias

from search.experiment.bundled import bundled_experiments
from search.experiment.model import Experiment
from search.experiment.site_file import as_site
from search.experiment.yamlfile import Document
from simcore.inputs.errors import InputError, at, shown, unknown
from simcore.inputs.models import parse
from simcore.model.building import with_family_of_log

Source: TypeAlias = str | PathLike[str] | Mapping[str, Any]
_PATH_KEYS = (("workload", "trace"), ("workload", "curves"), ("current",), ("cluster",))


def load_experiment(
    source: Source, overrides: Mapping[str, Any], label: str = "the experiment"
) -> tuple[Experiment, Document]:
    """The experiment with absolute paths, and the document to blame for later errors.

    Paths in a file are relative to it; those in a mapping or an override, to the working directory. Messages call
    a mapping `label`.
    """
    if isinstance(source, Mapping):
        document, data, name = Document("", label), copy.deepcopy(dict(source)), "experiment"
    else:
        path = Path(source)
        if not path.is_file() and not path.suffix and len(path.parts) == 1:
            bundled = bundled_experiments()
            if path.name not in bundled:
                raise InputError(
                    f"{path}: is not a file, and is an {unknown('bundled experiment', path.name, bundled)}"
                )
            path = bundled[path.name]
        document = Document.read(path)
        data, name = document.data, path.stem
        if not isinstance(data, dict):
            raise InputError(f"{path}: an experiment is a mapping with workload, cluster and objectives; see `init`")
        _anchor_paths(data, path.parent)
    for key, value in overrides.items():
        if key.startswith("cluster."):
            _load_cluster(data, document)
        _override(data, key, value)
        document.forget(tuple(key.split(".")))
    _anchor_paths(data, Path.cwd())
    _load_cluster(data, document)
    if isinstance(data.get("workload"), dict):
        data["cluster"] = with_family_of_log(data.get("cluster"), data["workload"].get("trace"))
    with document.blamed():
        return parse(Experiment, {"name": name, **{k: v for k, v in data.items() if v is not None}}), document


def _load_cluster(data: dict[str, Any], document: Document) -> None:
    """`cluster` may name a file, such as the one that `calibrate` writes."""
    if isinstance(data.get("cluster"), str):
        with document.blamed(), at("cluster"):
            site = as_site(Document.read(Path(data["cluster"])).data)
        data["cluster"] = site.cluster
        if isinstance(data.get("workload"), dict):
            with document.blamed(), at("workload", "unit"):
                data["workload"] = site.reading_with(data["workload"])
        with document.blamed(), at("baselines"):
            data["baselines"] = site.named_in(data.get("baselines"))


def parse_settings(settings: list[str]) -> dict[str, Any]:
    """The `KEY=VALUE` arguments of `--set`, with each value read as YAML."""
    overrides = {}
    for setting in settings:
        key, equals, value = setting.partition("=")
        if not equals or not key.strip():
            raise InputError(f"--set {shown(setting)}: write KEY=VALUE, as in --set budget=256")
        overrides[key.strip()] = Document(value, f"--set {key}").data
    return overrides


def _override(data: dict[str, Any], key: str, value: Any) -> None:
    *parents, last = key.split(".")
    node = data
    for depth, part in enumerate(parents):
        child = node.get(part)
        if parents[: depth + 1] == ["workload", "synthetic"] and isinstance(child, str):
            child = {"kind": child}
        if child is not None and not isinstance(child, dict):
            raise InputError(f"--set {key}: {'.'.join(parents[: depth + 1])} has no keys; set it whole")
        node[part] = dict(child or {})  # a copy, since an alias may share it
        node = node[part]
    if value is None:
        node.pop(last, None)
        return
    node[last] = value
    if key == "workload.trace":
        node.pop("synthetic", None)


def _anchor_paths(data: dict[str, Any], base: Path) -> None:
    for *parents, last in _PATH_KEYS:
        node = data.get(parents[0]) if parents else data
        if isinstance(node, dict) and isinstance(node.get(last), str | PathLike) and node[last] != "linear":
            node[last] = str((base / Path(node[last]).expanduser()).resolve())
