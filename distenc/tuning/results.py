"""What `tune` returns."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import pandas as pd

from distenc.export import captions, plot
from distenc.spec.keys import as_written, checked_key
from distenc.spec.recipe_sets import RecipeSet
from distenc.tuning.candidates import Candidate
from distenc.tuning.selections import Selection


@dataclass(frozen=True)
class TuningResult:
    """The settings that a search has tried, and the best encoder that it has found."""

    #: An unfitted encoder or `FeatureSet`. It is None if nothing beats no encoding.
    best: Any
    #: A row for each ``key``, ``half_life`` and ``smoothing``: its ``loss``, its ``gain`` as a share of the loss
    #: without encoding, the ``tree_gain`` of a tree on its values alone, and whether it was ``chosen``.
    table: pd.DataFrame = field(repr=False)
    #: The loss of the mean of all labels that a row may see.
    loss_without_encoding: float = field(repr=False)
    #: With a learner, a row for each ``finalist``: the learner's ``loss``, its ``gain``, and whether it was ``chosen``.
    trials: pd.DataFrame | None = field(repr=False)

    def plot(self, *, ax: Any = None) -> Any:
        """Draw each key's loss against the half-life or, if none was tried, against the smoothing. It needs matplotlib.

        Parameters
        ----------
        ax : matplotlib Axes, optional
            By default those of a new figure.

        Returns
        -------
        matplotlib Axes
        """
        axes = ax or plot.new_axes()
        has_half_lives = self.table["half_life"].notna().any()
        setting = "half_life" if has_half_lives else "smoothing"
        titles = [captions.of_key(checked_key("key", key)).replace("$", r"\$") for key in self.table["key"]]
        if "encoder" in self.table and self.table["encoder"].nunique() > 1:
            titles = [f"{title}, encoder {number}" for title, number in zip(titles, self.table["encoder"], strict=True)]
        places = ["none" if value is None else str(value) for value in self.table[setting]]
        least = self.table.groupby([titles, places], sort=False)["loss"].min()
        handles = [
            axes.plot(list(least[title].index), least[title].to_numpy(), "o-")[0] for title in dict.fromkeys(titles)
        ]
        handles.append(axes.axhline(self.loss_without_encoding, color="0.4", linestyle="--", linewidth=1))
        axes.set(xlabel="half-life" if has_half_lives else "smoothing", ylabel="RMSE of the training values")
        axes.legend(
            handles, [*dict.fromkeys(titles), "no encoding"], loc="upper left", bbox_to_anchor=(1, 1), frameon=False
        )
        return axes


def table_of(
    candidates: Sequence[Candidate], recipes: RecipeSet, loss_without_encoding: float, chosen: Selection
) -> pd.DataFrame:
    """The candidates as `TuningResult.table` has them. In a `FeatureSet`, each has its encoder's place too."""
    settings = [candidate.setting for candidate in candidates]
    losses = pd.Series([candidate.loss for candidate in candidates])
    keys = [as_written(recipes.recipes[setting.number].keys[setting.position]) for setting in settings]
    table = pd.DataFrame(
        {
            "encoder": [setting.number for setting in settings],
            "key": pd.Series(keys, dtype=object),
            "half_life": pd.Series([setting.half_life for setting in settings], dtype=object),
            "smoothing": [setting.smoothing for setting in settings],
            "loss": losses,
            "gain": 1 - losses / loss_without_encoding,
            "tree_gain": [candidate.tree_gain for candidate in candidates],
            "chosen": [setting in chosen.settings or setting in chosen.second_means for setting in settings],
        }
    )
    return table if recipes.is_feature_set else table.drop(columns="encoder")
