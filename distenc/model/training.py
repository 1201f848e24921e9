"""The values of training rows, from the sums that each may see, and what an ordered scan needs of a model."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from distenc.model.model import Model
from distenc.model.outputs import Baseline, Rule, visible_terms
from distenc.spec.keys import Key
from distenc.spec.layout import Term
from distenc.spec.recipe import Recipe
from distenc.stats.formulas import NUMPY, Operations, Sums
from distenc.stats.statistics import Statistics, Table

#: The key without members. All rows have its one category, so its sums are those of all labels.
ALL_ROWS: Key = ()


class OrderedFit(NamedTuple):
    """What an ordered fit of a frame gives."""

    #: The model of any history and of the frame.
    model: Model
    #: The frame with its training values.
    encoded: Any
    rows: int
    #: The model of the frame alone, if that was asked for and came without another read. It lacks its waiting labels.
    batch: Model | None = None


def overrides_missing(recipe: Recipe) -> bool:
    """Whether a training row with a missing value gets something other than its category's value."""
    return recipe.missing in ("prior", "null")


def training_values(
    recipe: Recipe,
    rule: Rule,
    seen: Sequence[Sums],
    baseline: Baseline,
    is_missing: Any,
    operations: Operations = NUMPY,
) -> list[Any]:
    """One key's terms for rows that see these sums. `is_missing` is read only if the recipe `overrides_missing`."""
    values = rule.values(seen, baseline, operations)
    if not overrides_missing(recipe):
        return values
    fallbacks = rule.fallback(recipe.missing, baseline, operations)
    return [operations.where(is_missing, fallback, value) for fallback, value in zip(fallbacks, values, strict=True)]


def scanned_keys(recipe: Recipe) -> list[Key]:
    """The keys that an ordered scan adds up: the recipe's, and then `ALL_ROWS` if the baseline varies by row."""
    return [*recipe.keys, ALL_ROWS] if visible_terms(recipe) else list(recipe.keys)


def scanned_tables(model: Model) -> list[Table]:
    """The fitted statistics of the `scanned_keys`, from which the scan of a later batch starts."""
    if ALL_ROWS not in scanned_keys(model.recipe):
        return model.tables
    fields = model.recipe.shape[1]
    return [*model.tables, Statistics((), model.overall.total.sums[None, :, :fields].copy())]


@dataclass(frozen=True)
class ScanRules:
    """All that an ordered scan needs to know of the model. It is small, so every task can have a copy."""

    recipe: Recipe
    baseline: dict[Term, float]
    #: One for each of the recipe's keys.
    rules: tuple[Rule, ...]

    @classmethod
    def of(cls, model: Model, history: Model | None) -> ScanRules:
        """The rules for a fit's rows, given the model with them and any history, which is the model before them.

        A batch takes the prior "mean" and the smoothing "auto" from its history, so that none of its labels moves them.
        """
        source = history or model
        rules = (model.overall.training_rule(position, fitted) for position, fitted in enumerate(source.fitted_keys))
        return cls(model.recipe, source.overall.baseline, tuple(rules))
