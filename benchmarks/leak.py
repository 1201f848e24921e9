"""The leak that the tutorial shows: what a learner scores on its training rows and on new ones."""

from __future__ import annotations

from collections.abc import Iterator

from sklearn import ensemble, metrics, model_selection

import distenc
from benchmarks.results import Row
from benchmarks.tables import arrived_flights


def compare() -> Iterator[Row]:
    flights = arrived_flights().sample(60_000, random_state=0)
    flights["late"] = flights["arr_delay"] > 15
    train, test = model_selection.train_test_split(flights, random_state=0)
    keys: list[str | tuple[str, str]] = ["carrier", "dest", "tailnum", ("tailnum", "dest")]
    encoders: dict[str, distenc.MeanEncoder | distenc.TargetEncoder] = {
        "Plain means": distenc.MeanEncoder(keys, "late"),
        "distenc's `TargetEncoder`": distenc.TargetEncoder(keys, "late"),
    }
    for title, encoder in encoders.items():
        encoded = {"Training rows": encoder.fit_transform(train), "New rows": encoder.transform(test)}
        features = [*encoder.output_columns, "distance", "hour"]
        learner = ensemble.HistGradientBoostingClassifier(random_state=0)
        learner.fit(encoded["Training rows"][features], train["late"])
        row: Row = {"Encoding": title}
        for name, rows in encoded.items():
            row[name] = float(metrics.roc_auc_score(rows["late"], learner.predict_proba(rows[features])[:, 1]))
        yield row
