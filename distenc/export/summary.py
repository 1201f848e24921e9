"""Which keys matter: a few figures for each key and target, as a frame, and as the HTML that a notebook shows."""

from __future__ import annotations

import math
from dataclasses import dataclass
from html import escape
from typing import TYPE_CHECKING

import numpy as np

from distenc.export import captions
from distenc.model.model import Model
from distenc.model.sets import ModelSet
from distenc.spec.keys import as_written
from distenc.stats.key_signal import explained_share
from distenc.stats.sigmoid import Sigmoid

if TYPE_CHECKING:
    import pandas as pd

#: A category with fewer labelled rows is called rare.
_RARE = 10
_MOST_KEYS = 20


@dataclass(frozen=True)
class Figures:
    """What is known of one key and one target. Without a target, there is no smoothing or explained share."""

    target: str | None
    categories: int
    rare: float
    smoothing: float | Sigmoid | None
    explained: float


def figures_of(model: Model, position: int) -> list[Figures]:
    """The figures of the key at a position, for each target."""
    recipe = model.recipe
    fitted = model.fitted_keys[position]
    result = []
    for channels in recipe.layout.channels_by_target:
        first = channels[0]
        categories = rare = 0
        for part in fitted.table.parts():
            counts = part.counts[:, first] if recipe.targets else part.largest_counts
            categories += int(np.count_nonzero(counts))
            rare += int(np.count_nonzero((counts > 0) & (counts < _RARE)))
        rare_share = rare / max(categories, 1)
        if recipe.targets:
            target = recipe.layout.channels[first].target.name
            explained = _explained(model, position, channels)
            result.append(Figures(target, categories, rare_share, fitted.smoothing[first], explained))
        else:
            result.append(Figures(None, categories, rare_share, None, math.nan))
    return result


def as_frame(models: ModelSet) -> pd.DataFrame:
    """A row for each key and target of each model."""
    import pandas as pd

    rows = pd.DataFrame(
        {"encoder": number, "key": as_written(key), **vars(figures)}
        for number, model in enumerate(models)
        for position, key in enumerate(model.recipe.keys)
        for figures in figures_of(model, position)
    )
    return rows if models.is_feature_set else rows.drop(columns="encoder")


def as_html(title: str, models: ModelSet) -> str:
    """What a notebook shows of an encoder whose class has a title, or of each encoder of a `FeatureSet`."""
    if not models.is_feature_set:
        return _model_as_html(title, models.lead)
    return "".join(_model_as_html(f"{title}, encoder {number}", model) for number, model in enumerate(models))


def _model_as_html(title: str, model: Model) -> str:
    """The targets, and a table of the keys. It has no colours or classes, so that it takes the notebook's theme."""
    key_count = len(model.recipe.keys)
    rows = [
        _row("td", *_cells(model, position, figures))
        for position in range(min(key_count, _MOST_KEYS))
        for figures in figures_of(model, position)
    ]
    if key_count > _MOST_KEYS:
        rows.append(_row("td", f"and {key_count - _MOST_KEYS:,} more", "", "", "", ""))
    targets = (_target_text(model, channels) for channels in model.recipe.layout.channels_by_target)
    header = _row("th", "Key", "Categories", f"Rare (under {_RARE} rows)", "Smoothing", "Variance explained")
    return (
        f"<div><p><b>{escape(title)}</b> of {'; '.join(targets)}</p>"
        f"<table><thead>{header}</thead><tbody>{''.join(rows)}</tbody></table></div>"
    )


def _explained(model: Model, position: int, channels: range) -> float:
    """The explained share of a target that has these channels. Faded sums do not tell what chance would explain."""
    recipe = model.recipe
    half_lives = recipe.timing.half_lives
    if None not in half_lives:
        return math.nan
    unfaded = channels[half_lives.index(None) :: len(half_lives)]
    has_squares = recipe.chooses_smoothing or "variance" in recipe.kinds
    return explained_share(model.tables[position].parts(), model.overall.total, unfaded, has_squares=has_squares)


def _target_text(model: Model, channels: range) -> str:
    first = channels[0]
    channel = model.recipe.layout.channels[first]
    if not model.recipe.targets:
        return f"{model.overall.total.counts.max():,.0f} rows"
    labelled = f"{model.overall.total.counts[first]:,.0f} labelled rows"
    if channel.target.is_multiclass:
        return f"<code>{escape(channel.target.name)}</code>: {labelled}, {len(channel.target.counted_classes)} classes"
    return f"<code>{escape(captions.of_channel(channel))}</code>: {labelled}, prior {model.overall.priors[first]:.4g}"


def _cells(model: Model, position: int, figures: Figures) -> list[str]:
    title = captions.of_key(model.recipe.keys[position])
    return [
        f"{title}, for {figures.target}" if len(model.recipe.targets) > 1 else title,
        f"{figures.categories:,}",
        f"{figures.rare:.1%}",
        "none" if figures.smoothing is None else captions.of_smoothing(figures.smoothing),
        "unknown" if math.isnan(figures.explained) else f"{figures.explained:.1%}",
    ]


def _row(tag: str, title: str, *figures: str) -> str:
    cells = [f'<{tag} style="text-align:left">{escape(title)}</{tag}>']
    cells += [f'<{tag} style="text-align:right;padding-left:1.5em">{escape(figure)}</{tag}>' for figure in figures]
    return f"<tr>{''.join(cells)}</tr>"
