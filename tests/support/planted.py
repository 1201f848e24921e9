"""Tables in which crosses have a known effect on the target."""

import numpy as np
import pandas as pd

COLUMNS = list("abcdef")


def keys(seed, rows=6000, sizes=(8, 8, 4, 4, 4, 500)):
    random = np.random.default_rng(seed)
    frame = pd.DataFrame({name: random.integers(size, size=rows) for name, size in zip(COLUMNS, sizes, strict=True)})

    def effect(*names):
        codes = frame.groupby(list(names)).ngroup().to_numpy()
        return random.normal(size=codes.max() + 1)[codes]

    return frame, effect, random


def planted(seed):
    """A strong pair, a weaker triple in which no pair tells anything, and a column that acts alone."""
    frame, effect, random = keys(seed)
    parity = (frame["c"] + frame["d"] + frame["e"]) % 2
    return frame.assign(y=effect("a", "b") + 0.7 * parity + effect("f") + random.normal(size=len(frame)))


DRIFTING_KEYS = ["steady", "moody", "noise"]


def drifting_log(rows=6000):
    """Each category of "steady" has one mean for good, and each of "moody" another every 300 rows."""
    random = np.random.default_rng(0)
    frame = pd.DataFrame(random.integers([200, 5, 50], size=(rows, 3)), columns=DRIFTING_KEYS).assign(t=np.arange(rows))
    moods = random.normal(size=(rows // 300 + 1, 5))
    frame["x"] = random.normal(size=rows)
    signal = random.normal(size=200)[frame["steady"]] + moods[frame["t"] // 300, frame["moody"]]
    return frame.assign(y=signal + frame["x"] + random.normal(size=rows))
