"""What happens before a fit or a `forget`: the checks that need no rows, then a look at some columns."""

from __future__ import annotations

from collections.abc import Mapping, Set
from dataclasses import replace
from typing import Any

import pyarrow as pa

from distenc import checks, errors
from distenc.backends import Backend
from distenc.encoders.quantiles import with_found_edges
from distenc.errors import InvalidTypeError, InvalidValueError
from distenc.model import dropping
from distenc.model.sets import ModelSet
from distenc.spec import schema, text_order
from distenc.spec.keys import as_written
from distenc.spec.order_ranges import OrderRange
from distenc.spec.recipe import Recipe
from distenc.spec.recipe_sets import RecipeSet
from distenc.spec.visibility import OtherFolds
from distenc.stats.arrow_columns import as_categories, canonical
from distenc.stats.category_types import TEXT


def for_fit(backend: Backend, recipes: RecipeSet, *, training_values: bool) -> RecipeSet:
    """The recipes for a fresh fit of a frame, with the classes of their targets and the edges of their quantiles."""
    _check_columns(backend, recipes, training_values)
    _check_text_order(backend, recipes.lead, OrderRange())
    recipes = recipes.with_recipes(with_found_edges(backend, recipe) for recipe in recipes)
    return _with_classes(backend, recipes, training_values, is_batch=False)


def for_batch(backend: Backend, recipes: RecipeSet, history: ModelSet | None, *, training_values: bool) -> RecipeSet:
    """The recipes for a frame that is added to any history, with the classes of both."""
    if history and (difference := history.recipes.difference(recipes)):
        raise InvalidValueError(
            f"The fit so far and this batch would have different {difference}. Undo the change, or fit afresh."
        )
    _check_columns(backend, recipes, training_values)
    if history:
        for model in history:
            model.check_types(backend.type_of, backend.text_advice)
        pairs = zip(recipes, history.recipes, strict=True)
        recipes = recipes.with_recipes(replace(new, keys=fitted.keys, targets=fitted.targets) for new, fitted in pairs)
    else:
        recipes = recipes.with_recipes(with_found_edges(backend, recipe) for recipe in recipes)
    _check_text_order(backend, recipes.lead, history.lead.overall.order_range if history else OrderRange())
    return _with_classes(backend, recipes, training_values, is_batch=True)


def _check_columns(backend: Backend, recipes: RecipeSet, training_values: bool) -> None:
    schema.check_present(backend.names, recipes.inputs, ignore_case=backend.ignores_case)
    if training_values:
        schema.check_free(backend.names, recipes.outputs, ignore_case=backend.ignores_case)
    for recipe in recipes:
        recipe.check_ancestors()
        _check_input_types(recipe, backend.type_of)
        backend.check(recipe, training_values=training_values)
    backend.load(None if training_values else recipes.inputs)


def _check_input_types(recipe: Recipe, type_of: schema.TypeOf) -> None:
    """Refuse a frame in which any column that fitting reads has an impossible type."""
    for target in recipe.targets:
        schema.check_target(target, type_of(target.name))
    for name in recipe.values:
        schema.check_values(name, type_of(name))
    if recipe.weight is not None:
        schema.check_numbers("weight", recipe.weight, type_of(recipe.weight))
    # In a batch that knows no label yet, pandas gives `label_time` an arbitrary type. So that is left to the backend.
    deferred = set(recipe.timing.columns).difference(recipe.visibility.columns)
    schema.check_visibility(recipe.visibility, lambda name: pa.null() if name in deferred else type_of(name))
    for member in recipe.members:
        schema.member_type(member, type_of)


def _with_classes(backend: Backend, recipes: RecipeSet, training_values: bool, *, is_batch: bool) -> RecipeSet:
    """Read the targets' classes, and warn of a key whose training values are useless."""
    classes = {target: backend.classes(target) for target in dict.fromkeys(recipes.targets)}
    for target in recipes.targets:
        target.check_not_numbers(classes[target], backend.text_advice)
    recipes = recipes.with_recipes(
        recipe.with_classes([classes[target] for target in recipe.targets], is_batch=is_batch) for recipe in recipes
    )
    if training_values:
        if any(target.is_multiclass for target in classes):  # its outputs are known only now
            schema.check_free(backend.names, recipes.outputs, ignore_case=backend.ignores_case)
        for recipe in recipes:
            _warn_of_blind_keys(recipe)
    return recipes


def _warn_of_blind_keys(recipe: Recipe) -> None:
    """Warn of a key whose training rows can see no label, because each category lies in one fold or at one time."""
    visibility = recipe.visibility
    for key in recipe.keys:
        if visibility.columns and set(visibility.columns) <= set(key):
            reason = "share a fold" if isinstance(visibility, OtherFolds) else "tie"
            errors.warn(
                f"The key {as_written(key)!r} also decides the {visibility.role}, so all rows of a category {reason} "
                "and none sees a label of it. Its training values tell nothing. Drop the key, or take the "
                f"{visibility.role} from another column, such as a row id."
            )


def _check_text_order(backend: Backend, recipe: Recipe, earlier: OrderRange) -> None:
    """Refuse an order of text that does not sort by time. It must also be written as that of any earlier rows."""
    for name in text_order.columns_to_check(recipe.visibility):
        examples = backend.text_examples(name)
        is_first = name == recipe.visibility.columns[0]
        if examples and is_first and earlier and earlier.ends[0].type == TEXT:
            examples += earlier.ends[0].to_pylist()
        text_order.check(name, examples, is_first=is_first, text_advice=backend.text_advice)


def values_to_forget(given: Any) -> dropping.Values:
    """The checked argument of `forget`. Its values are read as those of a frame's column are."""
    from distenc.backends.memory.arrays import as_column  # which loads pandas

    if not isinstance(given, Mapping):
        raise InvalidTypeError("forget takes a dict from a column to a list of its values, such as {'user': ['a']}.")
    values = {}
    for name, listed in given.items():
        if not (hasattr(listed, "__array__") and checks.is_listing(listed)):
            listed = list(listed) if isinstance(listed, Set) else checks.as_list(listed)
        values[name] = as_categories(canonical(name, as_column(name, listed)))
    return values
