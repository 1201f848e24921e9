"""The parameter `smoothing`: one value for all keys, or a dict by key, whose entries may be dicts by target."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from distenc import checks
from distenc.errors import InvalidValueError
from distenc.spec.keys import Key, as_written, checked_key
from distenc.stats.sigmoid import Sigmoid

#: The prior's weight, a sigmoid, or "auto".
Smoothing = float | Sigmoid | str


@dataclass(frozen=True)
class SmoothingByKey:
    """A smoothing for each key and target."""

    #: By the position of the key, and then by that of the target.
    values: tuple[tuple[Smoothing, ...], ...]

    @classmethod
    def of(
        cls, listed: Mapping[Key, Any], keys: Sequence[Key], targets: Sequence[str], default: Smoothing
    ) -> SmoothingByKey:
        """From a checked dict. What it does not list gets the default."""
        _check_listed("key", [as_written(key) for key in listed], list(map(as_written, keys)))

        def by_target(entry: Any) -> tuple[Smoothing, ...]:
            if not isinstance(entry, Mapping):
                return (entry,) * len(targets)
            _check_listed("target", list(entry), targets)
            return tuple(entry.get(target, default) for target in targets)

        return cls(tuple(by_target(listed.get(key, default)) for key in keys))

    def as_dict(self, keys: Sequence[Key], targets: Sequence[str]) -> dict[Any, Any]:
        """As a user would write it."""
        return {
            as_written(key): values[0] if len(set(values)) == 1 else dict(zip(targets, values, strict=True))
            for key, values in zip(keys, self.values, strict=True)
        }


def checked_smoothing(name: str, value: Any) -> Any:
    """The parameter's value, with its numbers as floats and any keys in their one form."""

    def single(one: Any) -> Smoothing:
        if isinstance(one, Sigmoid) or (isinstance(one, str) and one == "auto"):
            return one
        return checks.number(name, one, least=0, expected="a number, a Sigmoid or 'auto'")

    def of_key(entry: Any) -> Any:
        return {target: single(one) for target, one in entry.items()} if isinstance(entry, Mapping) else single(entry)

    if isinstance(value, Mapping):
        return {checked_key(f"Each key in {name}", key): of_key(entry) for key, entry in value.items()}
    return single(value)


def _check_listed(what: str, listed: Sequence[Any], present: Sequence[Any]) -> None:
    if unknown := [name for name in listed if name not in present]:
        raise InvalidValueError(f"smoothing names {unknown[0]!r}, which is not a {what}. Those are {list(present)!r}.")
