"""Random tables and encoders, from a seed."""

import numpy as np
import pyarrow as pa

import distenc

KEYS = ["city", "shop", "user", ("city", "shop"), ("shop", "city", "size")]


def numbered(data):
    """An Arrow table of the data, with the column `row`."""
    table = pa.table(data)
    return table if "row" in table.column_names else table.append_column("row", pa.array(np.arange(len(table))))


def table(seed, rows=90):
    """Skewed keys with nulls, unlabelled rows, and an order `t` with ties. `day` has few values."""
    random = np.random.default_rng(seed)

    def holes(values, share=0.1):
        return pa.array(values, mask=random.random(rows) < share)

    city = random.zipf(1.6, rows) % 7
    return pa.table(
        {
            "city": holes([f"city number {code}" for code in city]),
            "shop": holes(random.integers(4, size=rows)),
            "user": [f"u{code}" for code in random.integers(rows, size=rows)],
            "size": holes(random.choice([0.5, 1.0, -0.0, 0.0, np.nan], rows)),
            "y": holes(np.where(random.random(rows) < 0.05, np.nan, random.normal(city % 3, 1.0))),
            "t": random.integers(rows // 2, size=rows),
            "day": random.integers(3, size=rows),
            "row": np.arange(rows),
            "w": random.choice([0, 0.3, 1, 4], rows),
            "flag": holes(random.random(rows) < 0.2 + 0.3 * (city % 3), 0.3),
            "answer": holes(random.choice(["yes", "no"], rows)),
            "kind": holes(np.array(["bus", "car", "it's a van"])[(city + (random.random(rows) < 0.3)) % 3]),
            "age": holes(random.integers(8, size=rows) * 9.0),
        }
    )


def settings(seed):
    random = np.random.default_rng(seed)
    options = {
        "smoothing": [0.0, 2.5, distenc.Sigmoid(3, 2), "auto"],
        "prior": ["mean", "visible", 0.25],
        "min_count": [0, 1, 3],
        "unseen": ["prior", "null"],
        "missing": ["category", "prior", "null"],
    }
    # The first two are cycled, so that any four seeds in a row meet every smoothing and prior.
    picks = [seed, seed, *random.integers(6, size=3)]
    return {name: values[pick % len(values)] for (name, values), pick in zip(options.items(), picks, strict=True)}


SCHEMES = {
    "ordered": lambda **given: distenc.CatBoostEncoder(KEYS, "y", order_by="t", **given),
    "two-orders": lambda **given: distenc.CatBoostEncoder(KEYS, "y", order_by=["day", "user"], **given),
    "shuffled": lambda **given: distenc.CatBoostEncoder(KEYS, "y", order_by=distenc.Shuffled("user", seed=3), **given),
    "fold-by": lambda **given: distenc.TargetEncoder(KEYS, "y", folds=3, fold_by=["user", "shop"], seed=5, **given),
    "fold-column": lambda **given: distenc.TargetEncoder(KEYS, "y", fold_column="day", **given),
    "in-sample": lambda **given: distenc.MeanEncoder(KEYS, "y", **given),
}


AGE = distenc.Binned("age", [18, 40.5])
_CHAIN = {"user": ("city", AGE), ("city", AGE): "city"}

#: Settings that between them have every output, kind of target and kind of key.
FEATURES = {
    "weighted": {"columns": ["user", AGE], "weight": "w", "outputs": ["variance", "mean", "share", "count"]},
    "targets": {
        "columns": ["user", "city"],
        "target": ["flag", "y", "kind"],
        "target_type": {"kind": "multiclass"},
        "outputs": ["mean", "share"],
    },
    "parents": {
        "columns": ["user", "city", ("city", AGE)],
        "parents": _CHAIN,
        "target": ["answer", "flag"],
        "positive": {"answer": "no"},
        "outputs": ["woe", "count", "variance"],
    },
    "together": {
        "columns": ["city", ("city", AGE), "user"],
        "parents": _CHAIN,
        "target": "kind",
        "target_type": "multiclass",
        "weight": "w",
    },
}


def featured(scheme, features, seed):
    given = settings(seed) | (FEATURES[features] if features else {})
    encoder = SCHEMES[scheme]()
    vars(encoder).update(given | ({"prior": "visible"} if "target_type" in given and given["prior"] == 0.25 else {}))
    return encoder


def cuts(seed, rows, partitions):
    return sorted(np.random.default_rng(seed).integers(rows + 1, size=partitions - 1).tolist())


TIMINGS = {
    "delay": {"label_delay": 7},
    "known": {"label_time": "known"},
    "fading": {"half_life": 4.5, "smoothing": 0.5},
    "delay-fading": {"label_delay": 2.5, "half_life": 0.1, "smoothing": 2.0},
    "known-fading": {"label_time": "known", "half_life": 10, "smoothing": 1.0},
    "refresh": {"refresh": 6},
    "refresh-delay": {"refresh": 2.5, "refresh_offset": 0.75, "label_delay": 3},
    "refresh-known-half-lives": {
        "refresh": 4, "refresh_offset": 1, "label_time": "known", "half_life": [None, 10, 0.2], "smoothing": 1.0
    },
    "half-lives": {"half_life": [0.1, None, 4.5], "smoothing": 0.5},
}  # fmt: skip


def timed_table(seed, rows=90):
    """Some labels are known at once, some after the last row, and some never."""
    train, random = table(seed, rows), np.random.default_rng(seed)
    known = train["t"].to_numpy() + random.choice([0, 1, 5, rows // 4, rows], rows)
    is_unknown = random.random(rows) < 0.1
    for name in ("y", "flag", "answer", "kind"):
        labels = train[name].take(pa.array(np.arange(rows), mask=is_unknown))
        train = train.set_column(train.column_names.index(name), name, labels)
    return train.append_column("known", pa.array(known, mask=is_unknown))


def timed(timing, features=None, seed=0, **given):
    encoder = featured("ordered", features, seed)
    vars(encoder).update(({} if features else {"columns": KEYS[1:4]}) | TIMINGS[timing] | given)
    return encoder
