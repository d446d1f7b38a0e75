"""A picked policy in the form that a site's scheduler reads."""

from collections.abc import Mapping
from typing import Any

from simcore.inputs.errors import InputError
from simcore.model.registry import all_families, family_named


def export_formats() -> list[str]:
    return list(
        dict.fromkeys(family.configuration.format for family in all_families().values() if family.configuration)
    )


def exported(policy: Mapping[str, Any], manifest: Mapping[str, Any], format: str) -> str:
    """Lines are marked where they change the site's own settings, if the run was given those."""
    family = family_named(manifest["model"]["family"])
    if family.configuration is None or family.configuration.format != format:
        raise InputError(f"a policy of the {family.name} family cannot be exported as {format}; take it as YAML")
    return family.configuration.write(policy, manifest.get("current"))
