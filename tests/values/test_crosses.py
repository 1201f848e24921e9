"""`suggest_crosses`, and the sample that it reads."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import distenc
from distenc import Binned, MeanEncoder, suggest_crosses
from distenc.backends import backend_for
from tests.support import samples
from tests.support.planted import COLUMNS, keys, planted


def test_planted_crosses_are_found_best_first(library):
    frame = library.frame(pa.Table.from_pandas(planted(0)))
    assert suggest_crosses(frame, COLUMNS, "y") == [("a", "b"), ("c", "d", "e")]


@pytest.mark.parametrize("seed", range(1, 4))
def test_top_and_crosses_that_are_there_already(seed):
    frame = planted(seed).assign(copy=lambda own: own["b"] + 100)
    assert suggest_crosses(frame, [*COLUMNS, "copy"], "y", top=1) == [("a", "b")]
    assert suggest_crosses(frame, [*COLUMNS, "copy"], "y") == [("a", "b"), ("c", "d", "e")]
    assert suggest_crosses(frame, [*COLUMNS, ("b", "a")], "y") == [("c", "d", "e")]


@pytest.mark.parametrize("kind", ["normal", "rare", "heavy", "constant", "additive", "additive odds"])
@pytest.mark.parametrize("seed", range(5))
def test_none_without_an_interaction(kind, seed):
    frame, effect, random = keys(seed)
    noise, alone = random.normal(size=len(frame)), effect("a") + effect("b") + effect("c")
    frame["y"] = {
        "normal": noise,
        "rare": noise > 2.5,
        "heavy": np.exp(3 * noise),
        "constant": 0.1,
        "additive": alone + noise,
        "additive odds": alone + random.logistic(size=len(frame)) > 1,
    }[kind]
    assert suggest_crosses(frame, COLUMNS, "y") == []


def test_bins_classes_and_several_targets():
    frame, _, random = keys(0)
    frame["pet"] = np.array(["cat", "dog", "eel"])[(frame["c"] + (frame["f"] >= 250)) % 3]
    frame["y"] = np.where(random.random(len(frame)) < 0.5, frame["a"] == frame["b"], np.nan)
    columns = ["a", "b", "c", Binned("f", [250])]
    found = suggest_crosses(frame, columns, ["pet", "y"], target_type={"pet": "multiclass"})
    assert found == [("c", columns[3]), ("a", "b")]


def test_among_many_columns_triples_grow_from_pairs():
    random = np.random.default_rng(0)
    frame = pd.DataFrame(random.integers(3, size=(2000, 25))).rename(columns=str)
    frame["y"] = (frame["3"] == frame["20"]) & (frame["9"] > 0)
    assert suggest_crosses(frame, list(frame)[:-1], "y", top=1) == [("3", "9", "20")]


def drawn(frame, columns, target, wanted):
    return backend_for(frame).sample(MeanEncoder(columns, target)._recipe(), wanted)


@pytest.mark.parametrize("wanted", [100, 1000])
def test_the_sample_is_the_same_on_every_engine(engine, wanted):
    table, given = samples.table(0, rows=600), (["city", "size", samples.AGE], ["flag", "day"], wanted)
    expected, found = drawn(table.take(np.arange(599, -1, -1)), *given), drawn(engine.frame(table), *given)
    assert len(found.labels) == (600 if wanted > 600 else pytest.approx(wanted, abs=30))
    np.testing.assert_equal(vars(found), vars(expected))


def test_equal_rows_are_sampled_one_by_one():
    frame = pd.DataFrame({"k": np.arange(200_000) % 2000, "y": [1.0] * 100_000 + [np.nan] * 100_000})
    counts = np.bincount(drawn(frame, ["k"], "y", 20_000).codes["k"])
    assert (counts.mean(), counts.var()) == pytest.approx((50 * 0.2, 50 * 0.2 * 0.8), rel=0.1)


@pytest.mark.parametrize("rows", [1, 2, 5])
def test_few_rows_or_one_column_give_none(rows):
    assert suggest_crosses(planted(0)[:rows], COLUMNS, "y") == suggest_crosses(planted(0), ["a"], "y") == []


@pytest.mark.parametrize(
    ("columns", "labels", "top", "message"),
    [
        (["a", "z"], [1.0], 1, "'z'"),
        (["a", "b"], [np.nan], 1, "No sampled row has a label in the target 'y'"),
        (["a", "b"], [np.inf], 1, "infinite"),
        (["a", "b"], [1.0], -1, "top"),
        (["a", "b"], [1.0], 201, "top can be at most 200"),
        (list(map(str, range(201))), [1.0], 1, "columns can be at most 200"),
    ],
)
def test_errors(library, columns, labels, top, message):
    frame = library.frame({"a": [1], "b": [2], "y": labels})
    with pytest.raises(distenc.DistencError, match=message):
        suggest_crosses(frame, columns, "y", top=top)
