"""Which values are the same category, the same place in the order, and the same hash."""

from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import distenc
from distenc import CatBoostEncoder, MeanEncoder, TargetEncoder
from distenc.backends.memory.pandas_columns import rows_of
from distenc.backends.spark.columns import Columns
from tests.support import oracle
from tests.support.engines import Pandas
from tests.support.kinds import KINDS, MATCHES, decimals, every_kind
from tests.support.oracle import assert_close

PINNED = [8048953404069555088, 6694284687664690774, -1759475639203003571]


def test_every_kind_of_key(engine, tmp_path):
    train, test = every_kind(0), every_kind(1)
    keys = [*KINDS, ("decimal", "naive", "boolean")]
    encoder = CatBoostEncoder(keys, "y", order_by="row", unseen="null")
    assert_close(engine.train(encoder, train), oracle.training_values(encoder, train))
    encoder.save(tmp_path / "model")
    expected = oracle.scoring_values(encoder, train, test)
    assert_close(Pandas().score(distenc.load(tmp_path / "model"), test), expected)
    assert_close(engine.score(encoder.fit(Pandas().frame(train)), test), expected)


@pytest.mark.parametrize(
    "by", [distenc.AsText("text"), "large", "double", "decimal", "naive", "zoned", ["date", "text", "single"]]
)
def test_every_kind_of_order(engine, by):
    train, encoder = every_kind(2, nulls=False), CatBoostEncoder(["k"], "y", order_by=by)
    assert_close(engine.train(encoder, train), oracle.training_values(encoder, train))


@pytest.mark.smoke
def test_every_kind_is_hashed_alike(engine):
    train, encoder = every_kind(3), CatBoostEncoder(["k"], "y", order_by=distenc.Shuffled(list(KINDS), seed=-(2**40)))
    assert_close(engine.train(encoder, train), oracle.training_values(encoder, train))


def test_the_hash_is_pinned():
    frame = pd.DataFrame({"n": [7.0, np.nan, 0.5], "s": ["a", "", None]})
    assert rows_of(frame).hashes(("n", "s"), 0).tolist() == PINNED


def test_the_hash_on_spark_is_the_pinned_one_and_the_documented_expression(spark):
    frame = spark.sql("SELECT * FROM VALUES (1, 7.0D, 'a'), (2, double('NaN'), ''), (3, 0.5D, NULL) AS rows(id, n, s)")
    hashes = frame.orderBy("id").select(Columns(frame).hash(("n", "s"), 0)).collect()
    assert [row[0] for row in hashes] == PINNED
    arguments = ["false, 7L, false, 'a'", "true, false, ''", "false, 0.5D, true"]
    assert list(spark.sql("SELECT " + ", ".join(f"xxhash64(0L, {row})" for row in arguments)).first()) == PINNED


def test_folds_do_not_depend_on_how_ids_are_stored(library):
    ids, encoder = np.arange(40), TargetEncoder(["k"], "y", fold_by="id", smoothing=1.0)
    data = {"k": ids % 3, "y": ids % 7, "id": ids}
    expected = oracle.training_values(encoder, data)
    for type_ in (pa.int16(), pa.float32(), pa.decimal128(38, 0)):
        assert_close(library.train(encoder, data | {"id": pa.array(ids).cast(type_)}), expected)


def test_types_that_match_by_value(library):
    encoder = MeanEncoder(list(MATCHES), "y", unseen="null")
    encoder.fit(library.frame({name: pair[0] for name, pair in MATCHES.items()} | {"y": [1, 2]}))
    assert_close(
        library.score(encoder, {name: pair[1] for name, pair in MATCHES.items()}), [[1, 2, np.nan]] * len(MATCHES)
    )


def test_a_category_that_the_scored_type_cannot_hold_matches_nothing(library):
    fitted = {
        "fraction": [7.5, 1.0],
        "huge": [2**53 + 1, 1],
        "places": decimals(["7.25", "1"], 5, 2),
        "digits": decimals(["1e30", "1"], 38, 0),
    }
    scored = {
        "fraction": [7, None, 1],
        "huge": [7.0, None, 1.0],
        "places": pa.array([Decimal("7.2"), None, Decimal(1)]),
        "digits": pa.array([Decimal(0), None, Decimal(1)], pa.decimal128(38, 20)),
    }
    encoder = MeanEncoder(list(fitted), "y", unseen="null").fit(library.frame(fitted | {"y": [1, 2]}))
    assert_close(library.score(encoder, scored), [[np.nan, np.nan, 2]] * 4)


@pytest.mark.parametrize(
    ("fitted", "scored"),
    [
        ("text", "large"),
        ("large", "text"),
        ("text", "bytes"),
        ("boolean", "small"),
        ("decimal", "double"),
        ("date", "naive"),
        ("naive", "zoned"),
    ],
)
def test_other_mixes_are_refused(library, fitted, scored):
    words = {"large": "integers", "small": "integers", "double": "floats"}
    encoder = MeanEncoder(["zip"], "y").fit(Pandas().frame({"zip": KINDS[fitted][:2], "y": [1, 2]}))
    message = f"'zip' holds {words.get(scored, scored)}.*fitted on {words.get(fitted, fitted)}"
    with pytest.raises(TypeError, match=message) as raised:
        library.score(encoder, {"zip": KINDS[scored]})
    assert isinstance(raised.value, distenc.DistencError)


@pytest.mark.parametrize(
    ("fitted", "scored", "message"),
    [
        ([1, 2], [1.0, 2.0**53], r"2\*\*53"),
        ([1, 2], pa.array([1.0, -(2.0**24)], pa.float32()), r"2\*\*24"),
        ([1.0, 2.0**53], [1, 2], r"2\*\*53"),
        ([1.0, 0.1], pa.array([1.0, 0.1], pa.float32()), "another width"),
        (pa.array([1.0, 0.1], pa.float32()), [1.0, 0.1], "another width"),
    ],
)
def test_floats_that_have_lost_digits_are_refused(library, fitted, scored, message):
    encoder = MeanEncoder(["id"], "y").fit(Pandas().frame({"id": fitted, "y": [1, 2]}))
    with pytest.raises(library.lazy_error, match=f"'id'.*{message}"):
        library.score(encoder, {"id": scored})


def test_columns_of_nulls_match_any_type(engine):
    encoder = CatBoostEncoder(["typed", "untyped", "k"], "y", order_by="row", smoothing=0, prior=9, min_count=1)
    train = {"typed": pa.nulls(2, pa.int64()), "untyped": [None, None], "k": ["a", None], "y": [1, 3]}
    assert_close(engine.train(encoder, train), [[9, 1], [9, 1], [9, 9]])
    test = {"typed": ["a", None], "untyped": [1.5, None], "k": [None, None]}
    assert_close(engine.score(encoder, test), [[9, 2], [9, 2], [3, 3]])


def test_the_members_of_a_cross_stay_apart(library):
    data = {"a": ["x_y", "x", "x", None, None, "x"], "b": ["z", "y_z", None, "x", None, ""], "y": range(6)}
    assert_close(library.train(MeanEncoder([("a", "b")], "y"), data), range(6))


def test_names_may_hold_anything(engine):
    names = ["a.b", "c d", "`e`", "'; DROP TABLE x; --", "count", "key", "${env:HOME}"]
    data = {name: [0, 0, 1, 0] for name in names} | {"y.`": [1, 0, 1, 0], "t t": [1, 2, 3, 4], "label": list("wxyz")}
    encoder = CatBoostEncoder([*names, ("a.b", "`e`")], "y.`", order_by="t t", prefix="p.")
    encoded = encoder.fit_transform(engine.frame(data))
    assert list(engine.types(encoded)) == [*data, "row", *(f"p.{name}_te" for name in names), "p.a.b__`e`_te"]
    assert_close(engine.values(encoder, encoded), oracle.training_values(encoder, data))
    assert_close(engine.score(encoder, data), oracle.scoring_values(encoder, data, data))


def test_a_null_member_is_not_taken_for_zero_bytes(library):
    zeros = bytes(4)
    data = {"a": [zeros, None] * 2, "b": [None, zeros] * 2, "y": [1, 0, 1, 0]}
    encoder = distenc.CatBoostEncoder([("a", "b")], "y", order_by="row", prior=0.5)
    assert_close(library.train(encoder, data), [0.5, 0.5, 0.75, 0.25])
