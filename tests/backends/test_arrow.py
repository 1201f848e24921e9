"""What is particular to Arrow tables and Polars frames."""

import subprocess
import sys

import numpy as np
import polars as pl
import pyarrow as pa
import pytest

from distenc import AsText, CatBoostEncoder, MeanEncoder

HAS_VIEWS = pa.cpp_version_info.major >= 18


def test_a_record_batch_keeps_its_kind_and_its_schema():
    schema = pa.schema([pa.field("k", pa.string(), False, {"a": "b"}), ("y", pa.int8())], {"c": "d"})
    encoded = MeanEncoder(["k"], "y").fit_transform(pa.record_batch([["a", "a"], [1, 2]], schema=schema))
    expected = pa.record_batch([["a", "a"], [1, 2], [1.5, 1.5]], schema=schema.append(pa.field("k_te", pa.float64())))
    assert encoded.equals(expected, check_metadata=True)


@pytest.mark.skipif(not HAS_VIEWS, reason="this Arrow has no views")
def test_views_into_many_buffers_and_a_null_that_points_nowhere():
    text = [f"{number % 5000}-" * (number % 7) for number in range(60_000)]
    views = pa.array(text, pa.string_view())
    _, own, *data = views.buffers()
    assert len(data) > 2
    numbers, valid = np.frombuffer(own, np.int32).copy(), np.arange(len(text)) != 9
    numbers[36:40] = 2**31 - 1
    buffers = [pa.py_buffer(np.packbits(valid, bitorder="little")), pa.py_buffer(numbers), *data]
    views = pa.Array.from_buffers(views.type, len(text), buffers)
    tables = [pa.table({"k": k, "y": np.arange(len(text))})[3:] for k in (views, pa.array(text, mask=~valid))]
    assert np.array_equal(*(MeanEncoder(["k"], "y").fit_transform(table)["k_te"] for table in tables))


@pytest.mark.parametrize("type_", [pl.String, pl.Categorical, pl.Enum(["a", "b", "no", "yes", "z" * 20])])
def test_the_text_types_of_polars_and_their_views_in_arrow(type_):
    columns = {"k": ["z" * 20, None, "z" * 20, None], "y": ["yes", "no", "no", "yes"], "t": ["a", "a", "b", "b"]}
    frames = [pl.DataFrame(columns).cast(type_)]
    if HAS_VIEWS:
        frames.append(frames[0].to_arrow(compat_level=pl.CompatLevel.newest()))
    for frame in frames:
        encoded = CatBoostEncoder(["k"], "y", order_by=AsText("t")).fit_transform(frame)
        assert encoded["k_te"].to_numpy().tolist() == [0.5, 0.5, 0.75, 0.25]


@pytest.mark.parametrize(
    ("column", "message"),
    [
        (pl.Series([object(), object()]), "cannot be read as one type"),
        (pl.Series([[1], [2]]), "cannot compare"),
        (pl.Series(["jan", "feb"], dtype=pl.Enum(["jan", "feb"])), "categorical whose order"),
    ],
)
def test_columns_that_cannot_be_compared_only_pass_through(column, message):
    frame = pl.DataFrame({"k": 1, "y": [1, 0], "other": column})
    assert CatBoostEncoder(["k"], "y").fit_transform(frame)["other"].to_list() == column.to_list()
    with pytest.raises(TypeError, match=f"'other'.*{message}"):
        CatBoostEncoder(["k"], "y", order_by="other").fit_transform(frame)


def test_neither_needs_pandas():
    code = """if True:
        import polars, sys
        class NoPandas:
            def find_spec(name, *_):
                if name == "pandas":
                    raise ImportError
        sys.meta_path.insert(0, NoPandas)
        import distenc
        frame, encoder = polars.DataFrame({"k": ["a", "a"], "y": [1, 0]}), distenc.CatBoostEncoder(["k"], "y")
        print(encoder.fit_transform(frame)["k_te"].to_list(), encoder.transform(frame.to_arrow())["k_te"].to_pylist())
    """
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "[0.5, 0.75] [0.5, 0.5]\n"
