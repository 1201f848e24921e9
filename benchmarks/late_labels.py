"""What it costs to ignore that a flight's delay is known only on arrival. It draws the chart in docs/time.md."""

from __future__ import annotations

import pandas as pd
from matplotlib.figure import Figure

import distenc
from benchmarks.chart import DOCS
from benchmarks.quality import loss, with_lightgbm
from benchmarks.tables import Table, arrived_flights

_HALF_LIVES = [None, "30d", "7d", "1d", "6h", "2h", "30min"]
_KEYS = ["tailnum", "flight", "dest", "carrier", "origin"]
_STYLES = {
    "Arrival ignored, offline": "C1o--",
    "Arrival ignored, in service": "C1o-",
    "With label_time, offline and in service": "C0o-",
}


def compare() -> None:
    flights = arrived_flights()
    flights["departs"] = pd.to_datetime(flights["time_hour"]) + pd.to_timedelta(flights["minute"], "min")
    flights["lands"] = flights["departs"] + pd.to_timedelta(flights["dep_delay"] + flights["air_time"] + 15, "min")
    losses = {half_life or "none": _losses(flights, half_life) for half_life in _HALF_LIVES}
    print(f"| Half-life | {' | '.join(_STYLES)} |\n|---|--:|--:|--:|")
    for half_life, own in losses.items():
        print(f"| {half_life} | {' | '.join(f'{value:.2f}' for value in own)} |")

    figure = Figure(figsize=(7.5, 4.2), layout="constrained")
    axes = figure.subplots()
    for (name, style), values in zip(_STYLES.items(), zip(*losses.values(), strict=True), strict=True):
        axes.plot(list(losses), values, style, label=name)
    axes.set(xlabel="Half-life", ylabel="RMSE in minutes (lower is better)")
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False)
    figure.savefig(DOCS / "time.png", dpi=90)


def _losses(flights: pd.DataFrame, half_life: str | None) -> list[float]:
    """In service a flight can only get the values of labels that have arrived, whatever the learner was trained on."""

    def encoded(label_time: str | None) -> pd.DataFrame:
        encoder = distenc.CatBoostEncoder(
            _KEYS,
            "arr_delay",
            order_by="departs",
            label_time=label_time,
            half_life=half_life,
            prior="visible",
            smoothing=10,
        )
        return encoder.fit_transform(flights)[encoder.output_columns]

    hasty, patient, is_test = encoded(None), encoded("lands"), flights["month"] > 10
    train, test = (Table(flights[rows], _KEYS, "arr_delay") for rows in (~is_test, is_test))
    pairs = [(hasty, hasty), (hasty, patient), (patient, patient)]
    return [loss(test, with_lightgbm(train, trained[~is_test], served[is_test])) for trained, served in pairs]
