"""`tune`, which takes the steps of a search in turn."""

from __future__ import annotations

import sys
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import pandas as pd

from distenc import checks, internal
from distenc.backends import backend_for
from distenc.encoders import preparation
from distenc.errors import InvalidTypeError, InvalidValueError
from distenc.internal import Encoder
from distenc.spec.recipe_sets import RecipeSet
from distenc.storage import work_folders
from distenc.tuning import candidates, results, selections
from distenc.tuning.backtest import JUDGED_OUTPUTS, Backtest
from distenc.tuning.results import TuningResult
from distenc.tuning.selections import Selection

#: Settings are judged by up to about this number of rows, and with a learner by up to the second.
_MOST_ROWS = 100_000
_MOST_ROWS_FOR_A_LEARNER = 200_000


def tune(
    encoder: Encoder,
    frame: Any,
    *,
    learner: Any = None,
    beside: str | Sequence[str] | None = None,
    progress: bool = True,
) -> TuningResult:
    """Choose each key's half-life and smoothing by a backtest, and drop the keys that do not help.

    It keeps the encoder's order, refresh and label timing, so it judges only values that could be served. All
    candidates take one pass, on the frame's own engine. With folds, or an order that is no time, only the smoothing
    is tuned.

    Parameters
    ----------
    encoder : CatBoostEncoder, TargetEncoder or FeatureSet
        It stays as it is. In a `FeatureSet`, the encoders of the first target are tuned, and the others are kept.
    frame : pandas, Polars, Dask or Spark DataFrame, Arrow table, or Files
        The rows that `fit_transform` would get. Leave out those that are to test the result.
    learner : scikit-learn regressor or classifier, optional
        Copies of it then choose among the finalists, on rows that are split in time. That may add a second half-life,
        or drop an encoder of a `FeatureSet`. Without one, each key is judged by itself.
    beside : str or list of str, optional
        The columns that the learner gets besides the encodings.
    progress : bool
        Whether to write a line for each step to standard error.

    Returns
    -------
    A result with ``best`` (an unfitted encoder or `FeatureSet`, or None if nothing beats no encoding), ``table`` (each
    key, half-life and smoothing, with its loss and its gain), ``trials`` (each finalist of a learner) and ``plot()``.

    Examples
    --------
    >>> import distenc, numpy as np, pandas as pd
    >>> random = np.random.default_rng(0)
    >>> frame = pd.DataFrame({"shop": random.integers(20, size=4000), "noise": random.integers(20, size=4000)})
    >>> frame["y"] = frame["shop"] / 20 + random.normal(size=4000)
    >>> distenc.tune(distenc.TargetEncoder(["shop", "noise"], "y"), frame, progress=False).best.columns
    ['shop']
    """
    if not isinstance(encoder, Encoder):
        raise InvalidTypeError(f"tune takes an encoder such as CatBoostEncoder first, not a {type(encoder).__name__}.")
    recipes = replace(internal.recipes_of(encoder), beside=_checked_beside(beside))
    tuned = _numbers_to_tune(recipes)
    _check_could_be_served(recipes, recipes.recipes[tuned[0]].targets[0].name)
    if learner is not None:
        from distenc.tuning import trials  # which loads scikit-learn

        trials.check_learner(learner)
    _check_beside(recipes, has_learner=learner is not None)
    say = _reporter(checks.switch("progress", progress))

    say("reading the frame")
    backend = backend_for(frame)
    recipes = preparation.for_fit(backend, recipes, training_values=True)
    most_rows = _MOST_ROWS if learner is None else _MOST_ROWS_FOR_A_LEARNER
    with work_folders.removed_afterwards():
        backtest = Backtest.run(backend, recipes, tuned, most_rows, with_given=learner is not None)
    say(f"judging the settings by {backtest.rows.size:,} rows")
    judged = candidates.judged(backtest)

    trial_table = None
    if learner is None:
        untuned = tuple(number for number in range(len(recipes)) if number not in tuned)
        chosen = Selection(tuple(candidates.best_of_each_key(judged)), (), untuned)
    else:
        with_learner = trials.Trials(backtest, learner, say)
        chosen = with_learner.best(judged)
        trial_table = pd.DataFrame(with_learner.done)
        trial_table["gain"] = 1 - trial_table["loss"] / trial_table["loss"][0]
        trial_table["chosen"] = [selection == chosen for selection in trial_table.pop("selection")]
    best = selections.as_encoder(chosen, encoder)
    say("nothing beats no encoding" if best is None else f"the best of {len(judged):,} settings: {best!r}")
    plain_loss = candidates.loss_without_encoding(backtest)
    return TuningResult(best, results.table_of(judged, recipes, plain_loss, chosen), plain_loss, trial_table)


def _checked_beside(beside: Any) -> tuple[str, ...]:
    listed = [] if beside is None else checks.as_list(beside)
    return checks.names("beside", listed) if listed else ()


def _numbers_to_tune(recipes: RecipeSet) -> list[int]:
    """The numbers of the encoders that give leak-free means of the first target, as the first of them does."""
    hiding = {
        number: recipe
        for number, recipe in enumerate(recipes)
        if recipe.hidden_targets and any(kind in JUDGED_OUTPUTS for kind in recipe.kinds)
    }
    if not hiding:
        raise InvalidValueError(
            "tune needs a CatBoostEncoder or a TargetEncoder with the output 'mean' or 'woe', alone or in a "
            "FeatureSet: only those training values can be judged against the labels."
        )
    first = next(iter(hiding.values()))
    if len(first.targets) > 1:
        raise InvalidValueError(f"tune takes one target, not {first.hidden_targets}. Tune an encoder for each.")
    shared = first.targets, first.weight, first.timing.label_time
    tuned = [number for number, one in hiding.items() if (one.targets, one.weight, one.timing.label_time) == shared]
    if any(hiding[number].layout.has_parents for number in tuned):
        raise InvalidValueError("tune judges each key by itself, so it takes no parents. Add those to its result.")
    return tuned


def _check_could_be_served(recipes: RecipeSet, target: str) -> None:
    """Refuse an encoder whose training values hold labels that no scored row could have: a search would reward it."""
    for recipe in recipes:
        if target not in (one.name for one in recipe.targets):
            continue
        if not recipe.hidden_targets:
            shown = "its own label"
        elif recipe.blueprint.has_folds and recipes.lead.visibility.has_clock:
            shown = "the labels of later rows"
        else:
            continue
        raise InvalidValueError(
            f"The {recipe.encoder} of {target!r} shows a training row {shown}, which tune would take for a gain. "
            "Take it out of the FeatureSet, or make it a CatBoostEncoder."
        )


def _check_beside(recipes: RecipeSet, *, has_learner: bool) -> None:
    if recipes.beside and not has_learner:
        raise InvalidValueError("beside names the columns that a learner gets too. Give a learner, or drop it.")
    label_times = [recipe.timing.label_time for recipe in recipes]
    for name in recipes.beside:
        if name in recipes.hidden_targets or name in label_times:
            role = "target" if name in recipes.hidden_targets else "label_time column"
            raise InvalidValueError(f"beside names the {role} {name!r}, which no scored row would know. Take it out.")


def _reporter(is_shown: bool) -> Callable[[str], None]:
    """A function that shows a step, with the time since now."""
    start = time.monotonic()

    def say(step: str) -> None:
        if is_shown:
            print(f"tune, {time.monotonic() - start:.0f} s: {step}", file=sys.stderr, flush=True)

    return say
