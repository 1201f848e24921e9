"""A summary of a fitted model in HTML, which a notebook shows."""

from __future__ import annotations

from html import escape

from distenc.export import captions
from distenc.model.model import Model

#: A category with fewer labelled rows is called rare.
_RARE = 10
_MOST_KEYS = 20


def as_html(title: str, model: Model) -> str:
    """The targets, and a table of the keys. It has no colours or classes, so that it takes the notebook's theme."""
    key_count = len(model.recipe.keys)
    rows = [_row("td", *_key_cells(model, position)) for position in range(min(key_count, _MOST_KEYS))]
    if key_count > _MOST_KEYS:
        rows.append(_row("td", f"and {key_count - _MOST_KEYS:,} more", "", "", ""))
    targets = (_target_text(model, channels) for channels in model.recipe.layout.channels_by_target)
    header = _row("th", "Key", "Categories", f"Rare (under {_RARE} rows)", "Smoothing")
    return (
        f"<div><p><b>{escape(title)}</b> of {'; '.join(targets)}</p>"
        f"<table><thead>{header}</thead><tbody>{''.join(rows)}</tbody></table></div>"
    )


def _target_text(model: Model, channels: range) -> str:
    first = channels[0]
    channel = model.recipe.layout.channels[first]
    if not model.recipe.targets:
        return f"{model.overall.total.counts[first]:,.0f} rows"
    labelled = f"{model.overall.total.counts[first]:,.0f} labelled rows"
    if channel.target.is_multiclass:
        return f"<code>{escape(channel.target.name)}</code>: {labelled}, {len(channel.target.counted_classes)} classes"
    return f"<code>{escape(captions.of_channel(channel))}</code>: {labelled}, prior {model.overall.priors[first]:.4g}"


def _key_cells(model: Model, position: int) -> tuple[str, str, str, str]:
    recipe = model.recipe
    fitted = model.fitted_keys[position]
    categories = fitted.table.size
    rare = sum(int((part.largest_counts < _RARE).sum()) for part in fitted.table.parts())
    targets = recipe.layout.channels_by_target
    if recipe.smoothing != "auto":  # it is the same for all
        targets = targets[:1]
    smoothing = "; ".join(captions.of_smoothing(fitted.smoothing[channels[0]]) for channels in targets)
    if not recipe.targets:
        smoothing = "none"
    return captions.of_key(recipe.keys[position]), f"{categories:,}", f"{rare / max(categories, 1):.1%}", smoothing


def _row(tag: str, title: str, *figures: str) -> str:
    cells = [f'<{tag} style="text-align:left">{escape(title)}</{tag}>']
    cells += [f'<{tag} style="text-align:right;padding-left:1.5em">{escape(figure)}</{tag}>' for figure in figures]
    return f"<tr>{''.join(cells)}</tr>"
