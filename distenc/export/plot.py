"""A plot of one key: how far its categories' means are drawn toward the prior."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from distenc.export import captions
from distenc.kernels.arrays import Floats
from distenc.model.model import Model
from distenc.stats.formulas import Sums
from distenc.stats.smoothing import shrunk

_MOST_POINTS = 20_000


def new_axes() -> Any:
    """The axes of a new figure."""
    try:
        from matplotlib import pyplot
    except ImportError as error:
        raise ImportError('plot needs matplotlib. Install it with: pip install "distenc[plot]"') from error
    return pyplot.subplots(figsize=(7, 4.2), layout="constrained")[1]


def draw(model: Model, position: int, channel: int, axes: Any) -> Any:
    """Draw one channel of the key at a position on some matplotlib axes, or on new ones, and return those."""
    axes = axes or new_axes()
    from matplotlib import ticker

    recipe = model.recipe
    scoring = model.scoring(position)
    prior = model.overall.priors[channel]
    statistics, _ = scoring.scored(model.statistics_in_memory(position))
    statistics = statistics.select(statistics.counts[:, channel] > 0)
    points = _points(statistics.counts[:, channel])
    sums = Sums.of(statistics.sums[points, channel].T)

    size = 16 if len(points) < 500 else 6
    axes.scatter(sums.count, sums.per_weight(sums.total), size, color="0.6", alpha=0.6, linewidths=0, label="raw mean")
    if recipe.parent_positions[position] is None:  # a child's values depend on each row's parent
        smoothing = model.fitted_keys[position].smoothing[channel]
        faded = scoring.faded(statistics.aggregate.channels(statistics.sums[points]))[channel]
        values = shrunk(smoothing, recipe.min_count, faded, faded.total, prior)
        caption = f"shrunk, {captions.of_smoothing(smoothing)}"
        axes.scatter(sums.count, values, size, color="tab:blue", alpha=0.8, linewidths=0, label=caption)
    axes.axhline(prior, color="tab:orange", linewidth=1, label=f"prior, {prior:.4g}")

    axes.set_xlim(0.8, 1.25 * sums.count.max(initial=2))
    axes.set_xscale("log")
    axes.xaxis.set_major_formatter(ticker.StrMethodFormatter("{x:,.10g}"))
    axes.xaxis.set_minor_formatter(ticker.LogFormatter(labelOnlyBase=False))
    title = f"{captions.of_key(recipe.keys[position])}: {len(statistics):,} categories"
    if len(points) < len(statistics):
        title += f", of which {len(points):,} are drawn"
    axes.set_title(title, parse_math=False)
    axes.set_xlabel("labelled rows in the category")
    axes.set_ylabel(f"mean of {captions.of_channel(recipe.layout.channels[channel])}", parse_math=False)
    axes.legend(loc="upper center", bbox_to_anchor=(0.5, -0.14), ncols=3, frameon=False)
    return axes


def _points(counts: Floats) -> NDArray[np.int64]:
    """The categories to draw: all, or the largest and a sample of the rest, which alone would miss the largest."""
    ranked = np.argsort(-counts, kind="stable")
    if len(ranked) <= _MOST_POINTS:
        return ranked
    half = _MOST_POINTS // 2
    return np.concatenate([ranked[:half], np.random.default_rng(0).choice(ranked[half:], half, replace=False)])
