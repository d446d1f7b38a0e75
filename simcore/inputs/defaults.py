"""What typed settings take when a key is left out. A key is written with its parents, as in `score.wait`."""

from collections.abc import Mapping
from typing import Any, get_args

from pydantic_core import to_jsonable_python

from simcore.inputs.models import Model


def defaults_of(model: type[Model]) -> dict[str, Any]:
    """The default of every key that has one, as plain values."""
    found = {}
    for key, declared in model.model_fields.items():
        if not declared.is_required() and not isinstance(
            value := declared.get_default(call_default_factory=True), Model
        ):
            found[key] = (
                {} if isinstance(value, Mapping) and models_in(declared.annotation) else to_jsonable_python(value)
            )
        for inner in models_in(declared.annotation):
            found |= {f"{key}.{name}": value for name, value in defaults_of(inner).items()}
    return found


def models_in(annotation: Any) -> list[type[Model]]:
    if isinstance(annotation, type) and issubclass(annotation, Model):
        return [annotation]
    return [model for part in get_args(annotation) for model in models_in(part)]


def left_out(settings: object) -> set[str]:
    """The keys that took their default, anywhere in parsed settings."""
    if isinstance(settings, Model):
        inner = {f"{key}.{name}" for key, value in settings for name in left_out(value)}
        return inner | (type(settings).model_fields.keys() - settings.model_fields_set)
    parts = settings.values() if isinstance(settings, Mapping) else settings if isinstance(settings, tuple) else ()
    return set().union(*map(left_out, parts))
