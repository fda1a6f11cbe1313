"""The base class of every group of settings.

Settings are standard dataclasses, so that training does not need pydantic. Their types, and the
constraints in their fields' metadata, are validated by `loading.parse_settings`.
"""

from dataclasses import Field, dataclass, field, fields
from typing import Any, ClassVar

FRACTION = {"ge": 0, "lt": 1}


@dataclass(frozen=True, kw_only=True)
class Settings:
    """An immutable group of settings.

    Declare a range as `field(default=5, metadata={"ge": 1})`. A subclass that overrides the default
    with a bare value inherits the range; one that uses `field` replaces it. `__post_init__` checks
    what metadata cannot express: a tuple's elements, and relations between settings.
    """

    __pydantic_config__: ClassVar[dict[str, Any]] = {"extra": "forbid", "allow_inf_nan": False}

    def __init_subclass__(cls) -> None:
        # This runs before the subclass's `@dataclass`, which would drop the inherited metadata.
        overrides = vars(cls).keys() - vars(cls).get("__slots__", ())
        for inherited in fields(cls):
            name, metadata = inherited.name, inherited.metadata
            if metadata and name in overrides and not isinstance(vars(cls)[name], Field):
                setattr(cls, name, field(default=vars(cls)[name], metadata=metadata))


def validate_distinct_numbers(name: str, values: tuple[int, ...], minimum: int = 1) -> None:
    """Raise unless the setting `name` has one or more `values`, distinct and at least `minimum`."""
    if not values or min(values) < minimum or len(set(values)) < len(values):
        requirement = f"one or more distinct numbers from {minimum}"
        raise ValueError(f"{name} must be {requirement}; got {list(values)}")
