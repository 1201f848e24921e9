"""A fitted model for people to look at: a summary in HTML, and a plot of one key."""

from __future__ import annotations

from html import escape
from typing import Any

import numpy as np

from distenc import stored
from distenc.model import FittedKey, Model
from distenc.smoothing import Sigmoid

#: A category with fewer labelled rows is called rare.
_RARE = 10
_MOST_KEYS = 20
_MOST_POINTS = 20_000


def summary(title: str, model: Model) -> str:
    """Without colours or classes, so that it takes the notebook's own theme."""
    recipe, fitting = model.recipe, model.fitting
    shown = zip(recipe.keys[:_MOST_KEYS], model.fitted, strict=False)
    rows = [_row("td", " \N{MULTIPLICATION SIGN} ".join(key), *_figures(fitted)) for key, fitted in shown]
    if len(recipe.keys) > _MOST_KEYS:
        rows.append(_row("td", f"and {len(recipe.keys) - _MOST_KEYS:,} more", "", "", ""))
    target = recipe.target if recipe.positive_class is None else f"{recipe.target} = {recipe.positive_class}"
    return (
        f"<div><p><b>{escape(title)}</b> of <code>{escape(target)}</code>: "
        f"{fitting.moments.count:,.0f} labelled rows, prior {fitting.prior:.4g}</p>"
        f"<table><thead>{_row('th', 'Key', 'Categories', f'Rare (under {_RARE} rows)', 'Smoothing')}</thead>"
        f"<tbody>{''.join(rows)}</tbody></table></div>"
    )


def _figures(fitted: FittedKey) -> tuple[str, str, str]:
    categories = rare = 0
    for part in stored.parts_of(fitted.statistics):
        categories, rare = categories + len(part), rare + int((part.counts < _RARE).sum())
    return f"{categories:,}", f"{rare / max(categories, 1):.1%}", _smoothing(fitted.smoothing)


def _smoothing(smoothing: float | Sigmoid) -> str:
    if isinstance(smoothing, Sigmoid):
        return f"Sigmoid({smoothing.midpoint:g}, {smoothing.width:g})"
    return f"m = {smoothing:,.0f}" if smoothing >= 100 else f"m = {smoothing:.3g}"


def _row(tag: str, *cells: str) -> str:
    styles = ["text-align:left", *["text-align:right;padding-left:1.5em"] * (len(cells) - 1)]
    written = (f'<{tag} style="{style}">{escape(cell)}</{tag}>' for style, cell in zip(styles, cells, strict=True))
    return f"<tr>{''.join(written)}</tr>"


def plot(model: Model, position: int, axes: Any) -> Any:
    try:
        from matplotlib import pyplot, ticker
    except ImportError as error:
        raise ImportError('plot needs matplotlib. Install it with: pip install "distenc[plot]"') from error

    fitted, fitting = model.fitted[position], model.fitting
    statistics, values = fitting.scored(fitting.rule(fitted), model.table_in_memory(position))
    points = _points(statistics.counts)
    counts, raw = statistics.counts[points], statistics.totals[points] / statistics.counts[points]
    axes = axes or pyplot.subplots(figsize=(7, 4.2), layout="constrained")[1]
    size = 16 if len(points) < 500 else 6
    axes.scatter(counts, raw, size, color="0.6", alpha=0.6, linewidths=0, label="raw mean")
    shrunk = f"shrunk, {_smoothing(fitted.smoothing)}"
    axes.scatter(counts, values[points], size, color="tab:blue", alpha=0.8, linewidths=0, label=shrunk)
    axes.axhline(fitting.prior, color="tab:orange", linewidth=1, label=f"prior, {fitting.prior:.4g}")
    axes.set_xlim(0.8, 1.25 * counts.max(initial=2))
    axes.set_xscale("log")
    axes.xaxis.set_major_formatter(ticker.StrMethodFormatter("{x:,.10g}"))
    axes.xaxis.set_minor_formatter(ticker.LogFormatter(labelOnlyBase=False))
    sample = f", of which {len(points):,} are drawn" if len(points) < len(statistics) else ""
    key = " \N{MULTIPLICATION SIGN} ".join(model.recipe.keys[position])
    axes.set_title(f"{key}: {len(statistics):,} categories{sample}", parse_math=False)
    axes.set_xlabel("labelled rows in the category")
    axes.set_ylabel(f"mean of {model.recipe.target}", parse_math=False)
    axes.legend(loc="upper center", bbox_to_anchor=(0.5, -0.14), ncols=3, frameon=False)
    return axes


def _points(counts: np.typing.NDArray[np.float64]) -> np.typing.NDArray[np.int64]:
    """All categories, or the largest and a sample of the rest: a sample alone would miss the few large ones."""
    ranked, half = np.argsort(-counts, kind="stable"), _MOST_POINTS // 2
    if len(ranked) <= _MOST_POINTS:
        return ranked
    return np.concatenate([ranked[:half], np.random.default_rng(0).choice(ranked[half:], half, replace=False)])
