"""The values themselves: worked by hand, and against the oracle."""

import numpy as np
import pytest

import distenc
from distenc import CatBoostEncoder, MeanEncoder, TargetEncoder
from tests.support import oracle, samples
from tests.support.engines import Pandas
from tests.support.oracle import assert_close

AAAB = {"k": list("aaab"), "y": [1, 0, 1, 0], "t": [1, 2, 3, 4], "f": [0, 0, 1, 1]}
IDS = [195285, 195285, 158123, 110581, 110581, 110581]


def ordered(**given):
    return CatBoostEncoder(["k"], "y", order_by="t", **given)


WORKED = {
    "defaults": (ordered(), AAAB, [0.5, 0.75, 0.5, 0.5], {"a": 0.625, "b": 0.5, "unseen": 0.5}),
    "min-count": (ordered(min_count=1), AAAB, [0.5, 0.75, 0.5, 0.5], {"b": 0.25}),
    "unlabelled": (ordered(prior=0.5), AAAB | {"y": [1, None, 1, 0]}, [0.5, 0.75, 0.75, 0.5], {"a": 5 / 6}),
    "ties": (ordered(prior=0.5), {"k": list("aaa"), "t": [1, 1, 2], "y": [1, 1, 0]}, [0.5, 0.5, 5 / 6], {"a": 0.625}),
    "visible": (ordered(prior="visible"), AAAB, [np.nan, 1, 0.5, 2 / 3], {"a": 0.625}),
    "folds": (
        TargetEncoder(["k"], "y", fold_column="f", smoothing=1.0),
        AAAB,
        [0.75, 0.75, 0.5, 0.5],
        {"a": 0.625, "b": 0.25},
    ),
    "in-sample": (
        MeanEncoder(["k"], "y"),
        {"k": IDS, "y": [10, 10, 11, 20, 4, 15]},
        [10, 10, 11, 13, 13, 13],
        {195285: 10, 158123: 11, 110581: 13},
    ),
}


@pytest.mark.parametrize(
    "case", [pytest.param(name, marks=pytest.mark.smoke if name in ("visible", "folds") else ()) for name in WORKED]
)
def test_worked_values(engine, case):
    encoder, data, training, scoring = WORKED[case]
    assert_close(engine.train(encoder, data), training)
    assert_close(engine.score(encoder, {"k": list(scoring)}), list(scoring.values()))


@pytest.mark.parametrize(("seed", "scheme"), list(enumerate(samples.SCHEMES)))
@pytest.mark.parametrize("offset", [0, 6])
def test_values_equal_the_oracle(engine, offset, seed, scheme):
    seed += offset
    encoder = samples.SCHEMES[scheme](**samples.settings(seed + seed // 6))
    train, test = samples.table(seed), samples.table(seed + 100).drop_columns(["y", "t", "day"])
    assert_close(engine.train(encoder, train), oracle.training_values(encoder, train))
    assert_close(engine.score(encoder, test), oracle.scoring_values(encoder, train, test))


@pytest.mark.parametrize("seed", range(6))
def test_row_order_and_positions_serve_without_columns(row_ordered_engine, seed):
    train = samples.table(seed)
    for class_ in (CatBoostEncoder, TargetEncoder):
        encoder = class_(samples.KEYS, "y", **samples.settings(seed))
        values = row_ordered_engine.train(encoder, train, samples.cuts(seed, len(train), 11))
        assert_close(values, oracle.training_values(encoder, train))


@pytest.mark.parametrize("class_", [CatBoostEncoder, TargetEncoder, MeanEncoder])
def test_fit_alone_needs_no_order_or_folds(library, class_):
    train = samples.table(0)
    encoder = class_(samples.KEYS, "y")
    assert encoder.fit(library.frame(train)) is encoder
    assert_close(library.score(encoder, train), oracle.scoring_values(encoder, train, train))


@pytest.mark.parametrize(
    ("labels", "given", "expected"),
    [
        ([True, None, False, True], {}, [1, 0.5]),
        (["yes", None, "no", "yes"], {}, [1, 0.5]),
        (["yes", None, "no", "yes"], {"positive": "no"}, [0, 0.5]),
        (["yes", None, "yes", "yes"], {"positive": "yes"}, [1, 1]),
        (np.array([3, 1, 0, 1], np.int8), {}, [2, 0.5]),
    ],
)
def test_kinds_of_target(engine, labels, given, expected):
    encoder = CatBoostEncoder(["k"], "y", order_by="t", smoothing=0, prior=9, min_count=1, **given)
    values = engine.train(encoder, {"k": list("aabb"), "y": labels, "t": [1, 2, 3, 4]})
    assert_close(encoder.table("k")["k_te"], expected)
    assert_close(values[0, [0, 2, 3]], [9, 9, 2 * expected[1] - (given.get("positive") != "no")])


def test_a_category_without_labels_is_unseen_but_its_rows_get_a_value(library):
    encoder = MeanEncoder(["k"], "y", unseen="null")
    data = {"k": list("aab"), "y": [1.0, 3.0, None]}
    assert_close(library.train(encoder, data), [2, 2, 2])
    assert_close(library.score(encoder, data), [2, 2, np.nan])


def test_auto_shrinks_singletons_and_unanimous_categories(library):
    data = {"k": [*"aaabbbccc", "single"], "y": [1, 1, 1, 0, 0, 0, 1, 1, 1, 0]}
    encoder = TargetEncoder(["k"], "y").fit(library.frame(data))
    assert encoder.smoothing_ == {"k": 1.0}
    assert_close(encoder.table("k")["k_te"], [3.6 / 4, 0.6 / 4, 3.6 / 4, 0.6 / 2])


def test_auto_finds_the_ratio_of_noise_to_signal():
    random = np.random.default_rng(0)
    signal, noise = random.integers(2000, size=(2, 60_000))
    y = 1e9 + random.normal(size=2000)[signal] + random.normal(scale=3, size=len(signal))
    data = {"signal": signal, "noise": noise, "id": np.arange(len(y)), "y": y}
    chosen = TargetEncoder(["signal", "noise", "id"], "y").fit(Pandas().frame(data)).smoothing_
    assert chosen["signal"] == pytest.approx(9, rel=0.15)
    assert chosen["noise"] > 300
    assert chosen["id"] == len(y)


def test_a_steep_sigmoid_does_not_overflow(engine):
    encoder = ordered(smoothing=distenc.Sigmoid(1.5, 1e-6), prior=0.25)
    assert_close(engine.train(encoder, AAAB), [0.25, 0.25, 0.5, 0.25])
