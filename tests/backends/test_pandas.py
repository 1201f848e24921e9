"""What is particular to pandas: its index, and its many ways to store a column."""

import datetime as dt
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from distenc import CatBoostEncoder, MeanEncoder, TargetEncoder
from tests.support.oracle import assert_close
from tests.support.work import traced_peak

NOON = dt.datetime(2020, 1, 1, 12)


def means(fitted, scored=None, **given):
    """Fit on the labels 0, 1, 2, ... and score."""
    encoder = MeanEncoder(["k"], "y", unseen="null", **given)
    encoder.fit(pd.DataFrame({"k": fitted, "y": range(len(fitted))}))
    return encoder.transform(pd.DataFrame({"k": fitted if scored is None else scored}))["k_te"]


@pytest.mark.parametrize(
    "index", [pd.Index([5, 5, 2, 5], name="k"), pd.MultiIndex.from_arrays([list("xxyx"), [1, 1, 0, 1]])]
)
def test_order_index_and_attributes_are_kept(index):
    frame = pd.DataFrame({"k": list("aaab"), "y": [1, 0, 1, 0], "t": [3, 2, 1, 0], 0: 1}, index)
    frame = pd.concat([frame, frame[[0]]], axis=1).rename_axis(columns="field")
    frame.attrs["source"] = "test"
    before = frame.copy()
    encoded = CatBoostEncoder(["k"], "y", order_by="t").fit_transform(frame)
    pd.testing.assert_frame_equal(encoded.iloc[:, :-1], before)
    assert_close(encoded["k_te"], [0.5, 0.75, 0.5, 0.5])
    assert encoded.attrs == before.attrs
    encoded.iloc[0, 1] = 9
    pd.testing.assert_frame_equal(frame, before)


def test_a_repeated_name_is_refused():
    with pytest.raises(ValueError, match="2 columns named 'k'"):
        MeanEncoder(["k"], "y").fit(pd.DataFrame([[1, 2, 3]], columns=["k", "k", "y"]))


@pytest.mark.parametrize("value", ["a", 2**60, 0.5, True, b"a", Decimal("1.5"), NOON, NOON.date()])
def test_every_spelling_of_missing_is_one_value(value):
    assert_close(means(pd.Series([value, None, np.nan, pd.NA, pd.NaT], dtype=object)), [0, 2.5, 2.5, 2.5, 2.5])


TEXT = [object, "string[python]", "string[pyarrow]", "category", pd.ArrowDtype(pa.string())]
NUMBERS = [object, "Int8", "UInt64", "Float32", "float32", float, "category", "int64[pyarrow]", "Sparse[float]"]


@pytest.mark.parametrize(("values", "dtypes"), [(["b", None, "a", "b"], TEXT), ([9, None, 7, 9], NUMBERS)])
def test_storage_does_not_matter(values, dtypes):
    for fitted in dtypes:
        for scored in dtypes:
            assert_close(means(pd.Series(values, dtype=fitted), pd.Series(values, dtype=scored)[1:]), [1, 2, 1.5])


def test_chunked_and_sliced_arrow_columns():
    chunks = pa.chunked_array([pa.array(["x", None, "a", "b"])[1:], pa.array([], pa.string()), pa.array(["a", None])])
    assert_close(means(pd.arrays.ArrowExtensionArray(chunks)), [2, 2, 2, 2, 2])
    assert_close(means(["a", "b", None], pd.arrays.ArrowExtensionArray(chunks)), [2, 0, 1, 0, 2])


def test_unused_levels_of_a_categorical_are_unseen():
    assert_close(means(pd.Categorical(["a", "b"], ["c", "b", "a"]), ["a", "b", "c"]), [0, 1, np.nan])


@pytest.mark.parametrize("dtype", [np.uint64, object])
def test_unsigned_integers_do_not_wrap(dtype):
    unsigned = pd.Series([2**64 - 1, 2**64 - 2, 5], dtype=dtype)
    assert_close(means(unsigned), [0, 1, 2])
    assert_close(means(unsigned, [-1, 5]), [np.nan, 2])
    assert_close(means([-1, 5], unsigned), [np.nan, np.nan, 1])


def test_nanoseconds_count_in_the_order_but_not_in_a_key():
    times = pd.Series(np.array([-1, -1000, 0, 999], "datetime64[ns]"))
    assert_close(means(times), [0.5, 0.5, 2.5, 2.5])
    assert_close(means([pd.Timestamp.min, pd.NaT, pd.Timestamp.max]), [0, 1, 2])
    frame = pd.DataFrame({"k": 0, "y": [1, 2, 3, 4], "t": times})
    assert_close(
        CatBoostEncoder(["k"], "y", order_by="t", smoothing=0, prior=0).fit_transform(frame)["k_te"], [2, 0, 1.5, 2]
    )


@pytest.mark.parametrize("scored", [[np.nan], [pd.NaT], []])
def test_a_column_without_values_matches_whatever_type_pandas_guessed(scored):
    assert_close(means(["a", None], scored), [1] * len(scored))


@pytest.mark.parametrize(
    "values",
    [
        ["7", 7],
        [True, 2],
        [1.5, True],
        ["a", b"a"],
        [NOON.date(), NOON],
        [NOON, NOON.replace(tzinfo=dt.timezone.utc)],
        [2**53 + 1, 0.5],
        [Decimal(1), 1],
    ],
)
def test_objects_of_mixed_kinds_are_refused(values):
    with pytest.raises(TypeError, match="Column 'k'"):
        means(pd.Series(values, dtype=object))


def test_a_categorical_of_mixed_kinds_is_refused():
    with pytest.raises(TypeError, match=r"Column 'k'.*mixes bytes and str"):
        means(pd.Categorical.from_codes([0, 1], pd.Index(["a", b"a"], object)))


def test_a_categorical_with_an_order_of_its_own_is_refused():
    frame = pd.DataFrame({"k": 0, "y": 1, "t": pd.Categorical(["jan", "feb"], ["jan", "feb"], ordered=True)})
    with pytest.raises(TypeError, match="order column 't' is a categorical"):
        CatBoostEncoder(["k"], "y", order_by="t").fit_transform(frame)


def test_the_columns_of_a_matrix():
    matrix = np.random.default_rng(0).integers(5, size=(60_000, 21)).astype(float)
    frame = pd.DataFrame(matrix, columns=[f"c{at}" for at in range(21)], copy=False)
    keys = ["c20", *frame.columns[1:18]]
    frame.index = np.arange(len(frame)) // 2
    frame["day"] = pd.Series(NOON, frame.index, object)
    before = frame.copy()
    encoded = MeanEncoder(keys, "c0").fit_transform(frame)
    pd.testing.assert_frame_equal(encoded[frame.columns], before)
    for key in keys:
        assert_close(encoded[f"{key}_te"], frame.groupby(key)["c0"].transform("mean"))
    encoded.iloc[0] = 0
    pd.testing.assert_frame_equal(frame, before)


@pytest.mark.parametrize(
    ("dtype", "odd"), [("f8", -0.0), ("f8", 0.5), ("f8", np.nan), ("f4", 1e30), ("i8", -1), ("i8", 2**32), ("i4", 900)]
)
@pytest.mark.parametrize("smoothing", ["auto", 2.0])
def test_small_numbers_in_a_matrix_give_what_they_do_in_columns_apart(dtype, odd, smoothing):
    random = np.random.default_rng(0)
    matrix = (random.integers(40, size=(7_001, 30)) * (1 + np.arange(30) % 3)).astype(dtype)
    matrix[-1, 27] = odd
    frame = pd.DataFrame(matrix, columns=[f"c{at}" for at in range(30)], copy=False)
    keys = [*frame.columns[:3], ("c0", "c1"), *frame.columns[3:]]
    frame["y"] = np.where(random.random(len(frame)) < 0.1, np.nan, random.normal(matrix[:, 4] / 40))
    apart = pd.DataFrame({name: np.array(column) for name, column in frame.items()})
    tiled, plain = (MeanEncoder(keys, "y", smoothing=smoothing, min_count=160) for _ in range(2))
    outputs = tiled.output_columns
    assert_close(tiled.fit_transform(frame)[outputs], plain.fit_transform(apart)[outputs])
    for key in ("c1", "c27"):
        pd.testing.assert_frame_equal(tiled.fit(frame).table(key), plain.table(key))


@pytest.mark.parametrize("class_", [MeanEncoder, CatBoostEncoder])
def test_encoding_takes_little_more_memory_than_its_output(class_, monkeypatch):
    monkeypatch.setattr(pa, "cpu_count", lambda: 2)
    matrix = np.random.default_rng(0).integers(50, size=(30_000, 201)).astype(float)
    frame = pd.DataFrame(matrix, columns=[f"c{at}" for at in range(201)], copy=False)
    # Without copy-on-write, the result has its own input.
    copied = matrix.nbytes * pd.__version__.startswith(("1.", "2."))
    assert traced_peak(lambda: class_(frame.columns[1:], "c0").fit_transform(frame)) < copied + 1.5 * matrix.nbytes


def test_scoring_a_row_does_not_go_through_the_table():
    frame = pd.DataFrame({"k": np.arange(200_000), "y": 1})
    encoder = MeanEncoder(["k"], "y").fit(frame)
    assert traced_peak(lambda: encoder.transform(frame[:1])) < len(frame)


@pytest.mark.parametrize(("class_", "parameter"), [(CatBoostEncoder, "order_by"), (TargetEncoder, "fold_by")])
def test_names_may_come_from_an_iterator(class_, parameter):
    rows = pd.DataFrame({"k": "a", "t": [3, 1, 2, 0], "y": [1, 2, 4, 8]})
    found, expected = (
        class_(kind(["k"]), "y", **{parameter: kind(["t"])}).fit_transform(rows) for kind in (iter, list)
    )
    assert_close(found["k_te"], expected["k_te"])
