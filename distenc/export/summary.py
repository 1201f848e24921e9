"""A fitted model for people to look at: a summary in HTML, and a plot of one key."""

from __future__ import annotations

from html import escape
from typing import Any

import numpy as np

from distenc.kernels.arrays import Floats
from distenc.model.model import Model
from distenc.model.overall import FittedKey
from distenc.spec import keys as bins
from distenc.spec.recipe import Recipe
from distenc.stats.formulas import Sums
from distenc.stats.smoothing import Sigmoid, shrunk
from distenc.storage import parquet_tables as stored

#: A category with fewer labelled rows is called rare.
_RARE = 10
_MOST_KEYS = 20
_MOST_POINTS = 20_000


def summary(title: str, model: Model) -> str:
    """Without colours or classes, so that it takes the notebook's own theme."""
    recipe, fitting = model.recipe, model.fitting
    rows = [_row("td", _key(recipe, at), *_figures(recipe, key)) for at, key in enumerate(model.fitted[:_MOST_KEYS])]
    if len(recipe.keys) > _MOST_KEYS:
        rows.append(_row("td", f"and {len(recipe.keys) - _MOST_KEYS:,} more", "", "", ""))
    targets = (
        f"<code>{escape(target.name if target.is_multiclass else _channel(recipe, own[0]))}</code>: "
        f"{fitting.moments.counts[own[0]]:,.0f} labelled rows, "
        + (f"{len(own)} classes" if target.is_multiclass else f"prior {fitting.priors[own[0]]:.4g}")
        for target, own in zip(recipe.targets, recipe.layout.by_target, strict=True)
    )
    return (
        f"<div><p><b>{escape(title)}</b> of {'; '.join(targets)}</p>"
        f"<table><thead>{_row('th', 'Key', 'Categories', f'Rare (under {_RARE} rows)', 'Smoothing')}</thead>"
        f"<tbody>{''.join(rows)}</tbody></table></div>"
    )


def _key(recipe: Recipe, position: int) -> str:
    return " \N{MULTIPLICATION SIGN} ".join(map(bins.title, recipe.keys[position]))


def _channel(recipe: Recipe, channel: int) -> str:
    target, counted = recipe.layout.channels[channel]
    return target.name if counted is None else f"{target.name} = {counted}"


def _figures(recipe: Recipe, fitted: FittedKey) -> tuple[str, str, str]:
    categories = rare = 0
    for part in stored.parts_of(fitted.statistics):
        categories, rare = categories + len(part), rare + int((part.most < _RARE).sum())
    by_target = recipe.layout.by_target[: None if recipe.smoothing == "auto" else 1]
    smoothing = "; ".join(_smoothing(fitted.smoothing[own[0]]) for own in by_target)
    return f"{categories:,}", f"{rare / max(categories, 1):.1%}", smoothing


def _smoothing(smoothing: float | Sigmoid) -> str:
    if isinstance(smoothing, Sigmoid):
        return f"Sigmoid({smoothing.midpoint:g}, {smoothing.width:g})"
    return f"m = {smoothing:,.0f}" if smoothing >= 100 else f"m = {smoothing:.3g}"


def _row(tag: str, *cells: str) -> str:
    styles = ["text-align:left", *["text-align:right;padding-left:1.5em"] * (len(cells) - 1)]
    written = (f'<{tag} style="{style}">{escape(cell)}</{tag}>' for style, cell in zip(styles, cells, strict=True))
    return f"<tr>{''.join(written)}</tr>"


def plot(model: Model, position: int, channel: int, axes: Any) -> Any:
    try:
        from matplotlib import pyplot, ticker
    except ImportError as error:
        raise ImportError('plot needs matplotlib. Install it with: pip install "distenc[plot]"') from error

    recipe, smoothing, prior = model.recipe, model.fitted[position].smoothing[channel], model.fitting.priors[channel]
    statistics = model.scoring(position).scored(model.table_in_memory(position))[0]
    statistics = statistics.select(statistics.counts[:, channel] > 0)
    points = _points(statistics.counts[:, channel])
    sums = Sums.of(statistics.sums[points, channel].T)
    (faded,) = model.scoring(position).faded([sums])
    axes = axes or pyplot.subplots(figsize=(7, 4.2), layout="constrained")[1]
    size = 16 if len(points) < 500 else 6
    axes.scatter(sums.count, sums.per_weight(sums.total), size, color="0.6", alpha=0.6, linewidths=0, label="raw mean")
    if recipe.parents[position] is None:  # a child's values depend on each row's parent
        values, name = (
            shrunk(smoothing, recipe.min_count, faded, faded.total, prior),
            f"shrunk, {_smoothing(smoothing)}",
        )
        axes.scatter(sums.count, values, size, color="tab:blue", alpha=0.8, linewidths=0, label=name)
    axes.axhline(prior, color="tab:orange", linewidth=1, label=f"prior, {prior:.4g}")
    axes.set_xlim(0.8, 1.25 * sums.count.max(initial=2))
    axes.set_xscale("log")
    axes.xaxis.set_major_formatter(ticker.StrMethodFormatter("{x:,.10g}"))
    axes.xaxis.set_minor_formatter(ticker.LogFormatter(labelOnlyBase=False))
    sample = f", of which {len(points):,} are drawn" if len(points) < len(statistics) else ""
    axes.set_title(f"{_key(recipe, position)}: {len(statistics):,} categories{sample}", parse_math=False)
    axes.set_xlabel("labelled rows in the category")
    axes.set_ylabel(f"mean of {_channel(recipe, channel)}", parse_math=False)
    axes.legend(loc="upper center", bbox_to_anchor=(0.5, -0.14), ncols=3, frameon=False)
    return axes


def _points(counts: Floats) -> np.typing.NDArray[np.int64]:
    """All categories, or the largest and a sample of the rest: a sample alone would miss the few large ones."""
    ranked, half = np.argsort(-counts, kind="stable"), _MOST_POINTS // 2
    if len(ranked) <= _MOST_POINTS:
        return ranked
    return np.concatenate([ranked[:half], np.random.default_rng(0).choice(ranked[half:], half, replace=False)])
