"""How keys, channels and smoothings are written for people, in the summary and in plots."""

from __future__ import annotations

from distenc.spec.keys import Key, title_of
from distenc.spec.layout import Channel
from distenc.stats.sigmoid import Sigmoid


def of_key(key: Key) -> str:
    return " \N{MULTIPLICATION SIGN} ".join(map(title_of, key))


def of_channel(channel: Channel) -> str:
    name = channel.target.name
    return name if channel.counted_class is None else f"{name} = {channel.counted_class}"


def of_smoothing(smoothing: float | Sigmoid) -> str:
    if isinstance(smoothing, Sigmoid):
        return f"Sigmoid({smoothing.midpoint:g}, {smoothing.width:g})"
    return f"m = {smoothing:,.0f}" if smoothing >= 100 else f"m = {smoothing:.3g}"
