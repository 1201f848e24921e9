"""Values of every kind that can be a category, and pairs of types that match by value."""

import datetime as dt
from decimal import Decimal

import numpy as np
import pyarrow as pa

UTC = dt.timezone.utc
# In New York, 02:30 on this day does not exist, and 01:30 on the next one happens twice.
SPRING, AUTUMN = dt.datetime(2021, 3, 14, 2, 30), dt.datetime(2021, 11, 7, 5, 30, tzinfo=UTC)
HOUR, MICROSECOND = dt.timedelta(hours=1), dt.timedelta(microseconds=1)
LONG = "a long text that needs more than one stripe of the hash, twice over: "

KINDS = {
    "text": pa.array(["", "nan", "None", "a", "a\0", "é", "\U0001f600", "\uffff", LONG + "1", LONG + "2"]),
    "bytes": pa.array([b"", b"\0", b"\xff", b"\xff" * 8, b"\xff" * 9, b"\xff" * 13]),
    "small": pa.array([-128, 0, 1, 127], pa.int8()),
    "large": pa.array([-(2**63), 2**53, 2**53 + 1, 2**63 - 2, 2**63 - 1]),
    "boolean": pa.array([False, True]),
    "double": pa.array([-np.inf, -0.0, 0.0, 0.1, 7.0, 2.0**63, -(2.0**63), 1e300]),
    "single": pa.array([0.1, 0.5, 7.0], pa.float32()),
    "decimal": pa.array(map(Decimal, ["-1.5", "0", "0.00000001", "7", "0.1", "1e20"]), pa.decimal128(30, 8)),
    "fraction": pa.array(map(Decimal, ["-1", "0.3", "0"]), pa.decimal128(38, 37)),
    "date": pa.array([dt.date(1969, 12, 31), dt.date(1970, 1, 1), dt.date(2024, 2, 29)]),
    "naive": pa.array([dt.datetime(1969, 12, 31, 1, 2, 3, 4), SPRING, SPRING + MICROSECOND, SPRING + HOUR]),
    "zoned": pa.array([AUTUMN, AUTUMN + MICROSECOND, AUTUMN + HOUR]),
}


def every_kind(seed, *, nulls=True, rows=60):
    random = np.random.default_rng(seed)
    columns = {
        name: values.take(pa.array(random.integers(len(values), size=rows), mask=nulls & (random.random(rows) < 0.1)))
        for name, values in KINDS.items()
    }
    return pa.table({**columns, "k": random.integers(2, size=rows), "y": random.random(rows)})


def decimals(values, precision, scale):
    return pa.array(map(Decimal, values), pa.decimal128(precision, scale))


# The fitted categories have the labels 1 and 2. Each scored value matches the first, then the second, then neither.
MATCHES = {
    "integer widths": (pa.array([7, -1], pa.int8()), pa.array([7, -1, 255])),
    "integers, floats": (pa.array([7, 0]), pa.array([7.0, -0.0, 7.5])),
    "integers, singles": (pa.array([7, 2**24 - 1]), pa.array([7.0, 2**24 - 1, 0.5], pa.float32())),
    "floats, integers": (pa.array([7.0, -0.0]), pa.array([7, 0, 2**53 + 1], pa.int64())),
    "float widths": (pa.array([0.5, 7.0], pa.float32()), pa.array([0.5, 7.0, 0.1])),
    "64 bits": (pa.array([2**62 + 1, 2**62 + 2]), pa.array([2**62 + 1, 2**62 + 2, 2**62])),
    "scales": (decimals(["1.5", "2"], 5, 1), decimals(["1.5", "2", "1.501"], 20, 3)),
    "zones": (
        pa.array([AUTUMN, AUTUMN + HOUR]),
        pa.array([AUTUMN + n * HOUR for n in range(3)]).cast(pa.timestamp("ms", "Asia/Tokyo")),
    ),
    "dictionaries": (
        pa.array(["a", "b"]).dictionary_encode(),
        pa.DictionaryArray.from_arrays([2, 1, 0], ["c", "b", "a"]),
    ),
}
