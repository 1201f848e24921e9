"""Noticing categories that differ only in letter case or in outer spaces, which were probably meant to be one."""

from __future__ import annotations

import pyarrow as pa
import pyarrow.compute as pc

from distenc import errors
from distenc.model.sets import ModelSet
from distenc.stats.category_types import TEXT

#: A key with more categories holds ids. Those may differ in case by chance, and looking would slow a fit.
MOST_CATEGORIES = 50_000


def warn_of_variants(model: ModelSet, history: ModelSet | None = None) -> None:
    """Warn of each column that has categories which differ only in case or spaces, unless the history had those too."""
    variants_by_column = _variants_by_column(model)
    earlier = _variants_by_column(history) if history and variants_by_column else {}
    for name, groups in variants_by_column.items():
        known = earlier.get(name, [])
        if new := [group for group in groups if group not in known]:
            first, second, *_ = min(new)
            errors.warn(
                f"Column {name!r} has categories that differ only in letter case or outer spaces, such as {first!r} "
                f"and {second!r}. They count apart. If they mean the same, spell them alike."
            )


def _variants_by_column(model: ModelSet) -> dict[str, list[list[str]]]:
    """By column, the groups of values that differ only in case or spaces. They are taken from its smallest key."""
    values_by_column: dict[str, pa.Array] = {}
    small_keys = (pair for pair in zip(model.keys, model.tables, strict=True) if pair[1].is_in_memory)
    for key, table in sorted(small_keys, key=lambda pair: pair[1].size):
        for member, values in zip(key, table.sample.categories, strict=True):
            if isinstance(member, str) and values.type == TEXT and len(values) <= MOST_CATEGORIES:
                values_by_column.setdefault(member, values if len(key) == 1 else values.unique())
    return {name: groups for name, values in values_by_column.items() if (groups := _variants(values))}


def _variants(values: pa.Array) -> list[list[str]]:
    plain = pc.utf8_lower(pc.utf8_trim_whitespace(values))
    if plain.equals(values) or len(plain.unique()) == len(values):
        return []
    groups = pa.table({"plain": plain, "value": values}).group_by("plain").aggregate([("value", "list")])["value_list"]
    return [sorted(group) for group in groups.filter(pc.greater(pc.list_value_length(groups), 1)).to_pylist()]
