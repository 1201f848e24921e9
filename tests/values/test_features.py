"""Outputs, several targets, classes, weights, parents and bins."""

import itertools
import math

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pytest

import distenc
from distenc import Binned, CatBoostEncoder, MeanEncoder, TargetEncoder
from distenc.stats import statistics
from tests.support import oracle, samples
from tests.support.engines import Pandas
from tests.support.oracle import assert_close

CASES = [
    ("ordered", "weighted", 1),
    ("fold-by", "targets", 3),
    ("ordered", "parents", 2),
    ("fold-column", "together", 7),
    ("shuffled", "targets", 4),
    ("fold-by", "weighted", 11),
    ("in-sample", "parents", 9),
]


@pytest.fixture
def small_budget(tmp_path, monkeypatch):
    monkeypatch.setattr(statistics, "ROWS_PER_PART", 60)
    with distenc.set_options(broadcast_rows=20, work_dir=tmp_path / "work"):
        yield


def check(engine, scheme, features, seed):
    train, test, encoder = samples.table(seed), samples.table(seed + 1), samples.featured(scheme, features, seed)
    assert_close(engine.train(encoder, train), oracle.training_values(encoder, train))
    assert_close(engine.score(encoder, test), oracle.scoring_values(encoder, train, test))


@pytest.mark.parametrize(("scheme", "features", "seed"), CASES)
def test_values_equal_the_oracle(engine, scheme, features, seed):
    check(engine, scheme, features, seed)


@pytest.mark.parametrize("features", samples.FEATURES)
@pytest.mark.parametrize("seed", range(12))
def test_every_scheme_and_setting(features, seed):
    check(Pandas(), list(samples.SCHEMES)[seed // 2], features, seed)


@pytest.mark.parametrize(("scheme", "features", "seed"), CASES[1:4])
def test_keys_in_files(distributed_engine, small_budget, scheme, features, seed):
    check(distributed_engine, scheme, features, seed)


@pytest.mark.parametrize(("features", "budget"), [("weighted", 1000), ("parents", 20), ("together", 1000)])
def test_batches_get_the_values_of_one_backfill(engine, small_budget, tmp_path, features, budget):
    train, encoder = samples.table(5), samples.featured("two-orders", features, 1)
    first, later = (train.filter(pc.equal(pc.equal(train["day"], 0), wanted)) for wanted in (True, False))
    with distenc.set_options(broadcast_rows=budget):
        encoder.fit(Pandas().frame(first)).save(tmp_path / "model")
        loaded = distenc.load(tmp_path / "model")
        values = engine.values(loaded, loaded.partial_fit_transform(engine.frame(later)))
    assert_close(values, oracle.training_values(encoder, train)[:, later["row"]])
    assert_close(Pandas().score(loaded, train), oracle.scoring_values(encoder, train, train))


@pytest.mark.parametrize("features", samples.FEATURES)
def test_merged_and_saved_fits_equal_one_fit(tmp_path, features):
    train = samples.table(3)
    halves = [samples.featured("fold-by", features, 3).fit(part) for part in (train[:40], train[40:])]
    halves[0].merge(halves[1]).save(tmp_path)
    loaded = distenc.load(tmp_path)
    assert_close(Pandas().score(loaded, train), oracle.scoring_values(halves[0], train, train))
    assert_close(Pandas().train(loaded, train), oracle.training_values(halves[0], train))


@pytest.mark.parametrize("smoothing", [2.0, distenc.Sigmoid(3, 2)])
def test_a_weight_of_three_scores_as_the_row_three_times(smoothing):
    train = samples.table(0)
    times = np.random.default_rng(0).integers(4, size=len(train))
    given = {"smoothing": smoothing, "outputs": ["mean", "variance"]}
    weighted = TargetEncoder(["city", "user"], "y", weight="times", **given)
    weighted.fit(train.append_column("times", pa.array(times)))
    repeated = TargetEncoder(["city", "user"], "y", **given).fit(train.take(np.repeat(np.arange(len(train)), times)))
    assert_close(Pandas().score(weighted, train), Pandas().score(repeated, train))


@pytest.mark.parametrize("scheme", ["ordered", "fold-column"])
def test_the_variance_of_labels_far_from_zero(engine, scheme):
    """Their raw squares are 1e18, of which a double keeps nothing below 100."""
    near = samples.table(0, rows=300).drop_null()
    labels = np.round(np.nan_to_num(near["y"].to_numpy()) * 1024) / 1024
    near, far = (near.drop_columns("y").append_column("y", pa.array(labels + shift)) for shift in (0, 1e9))
    encoder = samples.SCHEMES[scheme](outputs="variance", smoothing=1.0)
    encoder.columns = ["city"]
    np.testing.assert_allclose(engine.train(encoder, far), oracle.training_values(encoder, near), atol=1e-5)


def test_names_and_tables():
    frame = pd.DataFrame({"age": [9, 18, 70, None], "y": [1, 0, None, 1], "pet": ["cat", "dog", "dog", "eel"]})
    age = Binned("age", [18])
    encoder = MeanEncoder([age], ["y", "pet"], target_type={"pet": "multiclass"}, outputs=["mean", "count"], prefix="_")
    with pytest.raises(distenc.DistencError, match="depend on the classes of 'pet'"):
        _ = encoder.output_columns
    names = ["y_te", "y_count", "pet_cat_te", "pet_dog_te", "pet_eel_te", "pet_count"]
    assert list(encoder.fit_transform(frame))[3:] == encoder.output_columns == [f"_age_bin_{name}" for name in names]
    assert encoder.prior_ == {"y": 2 / 3, ("pet", "cat"): 0.25, ("pet", "dog"): 0.5, ("pet", "eel"): 0.25}
    table = encoder.table(age)
    assert table["age_bin"].tolist()[:2] == [pd.Interval(-math.inf, 18, "left"), pd.Interval(18, math.inf, "left")]
    assert table[["count_y", "count_pet", "sum_pet_dog"]].to_numpy().tolist() == [[1, 1, 0], [1, 2, 2], [1, 1, 0]]


def test_rare_and_unseen_cities_take_their_regions_value(library):
    data = {"city": list("aabc"), "region": list("nnns"), "y": [1, 1, 0, 0]}
    encoder = MeanEncoder(["city", "region"], "y", parents={"city": "region"}, min_count=2, unseen="null")
    encoder.fit(library.frame(data))
    scored = library.score(encoder, {"city": ["a", "b", "new", "new"], "region": ["n", "n", "n", "new"]})
    assert_close(scored[0], [1, 2 / 3, 2 / 3, np.nan])
    assert list(encoder.table("city")) == ["city", "count", "sum"]


def test_woe_is_clipped(library):
    encoder = MeanEncoder(["k"], "y", outputs="woe")
    most = math.log(1e6 - 1)
    assert_close(library.train(encoder, {"k": list("abcc"), "y": [1, 0, 1, 0]}), [most, -most, 0, 0])


@pytest.mark.parametrize("unit", [1e-9, 1 / 90, 1000])
def test_auto_does_not_depend_on_the_unit_of_the_weights(library, unit):
    train = samples.table(0)
    scaled = train.drop_columns("w").append_column("w", pa.array(train["w"].to_numpy() * unit))
    encoder = TargetEncoder(["city", "user"], "y", fold_by="row", weight="w")
    assert_close(library.train(encoder, scaled), oracle.training_values(encoder, train))
    assert_close(Pandas().score(encoder, train), oracle.scoring_values(encoder, train, train))


def test_auto_takes_equal_weights_as_it_takes_none():
    train = samples.table(0).append_column("equal", pa.array([1 / 90] * 90))
    encoders = (TargetEncoder(["city", "user"], "y", weight=weight) for weight in ("equal", None))
    assert_close(*(Pandas().train(encoder, train) for encoder in encoders))


@pytest.mark.parametrize("method", ["fit", "partial_fit"])
def test_auto_refuses_rows_that_are_grouped_by_their_label(method):
    grouped = pa.table({"k": np.arange(40) // 2, "y": np.arange(40) % 2, "w": np.arange(40) + 5})
    with pytest.raises(ValueError, match=r"grouped by 'k' and the label.*Give a number"):
        getattr(TargetEncoder(["k"], "y", weight="w"), method)(grouped)
    two_prices_each = grouped.set_column(1, "y", pa.array(np.arange(40) * 0.01))
    for rows, parameters in [
        (grouped, {"weight": "w", "smoothing": 20}),
        (grouped, {}),
        (two_prices_each, {"weight": "w"}),
    ]:
        encoder = getattr(TargetEncoder(["k"], "y", **parameters), method)(rows)
        assert_close(Pandas().score(encoder, rows), oracle.scoring_values(encoder, rows, rows))


def test_weights_that_all_together_weigh_as_the_prior_are_refused():
    shares = samples.table(0).append_column("share", pa.array([1 / 90] * 90))
    with pytest.raises(ValueError, match="Scale them to a mean of 1"):
        CatBoostEncoder(["city"], "y", weight="share").fit(shares)
    encoder = CatBoostEncoder(["city"], "y", weight="share", smoothing=1 / 90)
    assert_close(Pandas().train(encoder, shares), Pandas().train(CatBoostEncoder(["city"], "y"), shares))


def chain(parents):
    """An encoder whose first key has this number of keys above it, and rows for it."""
    keys = [f"k{number}" for number in range(parents + 1)]
    encoder = MeanEncoder(keys, "y", parents=dict(itertools.pairwise(keys)), smoothing=1.0)
    return encoder, {key: [0, 0, number % 2] for number, key in enumerate(keys)} | {"y": [1, 2, 6]}


def test_the_longest_chain_of_parents(library):
    encoder, rows = chain(50)
    assert_close(library.train(encoder, rows), oracle.training_values(encoder, rows))


@pytest.mark.parametrize("parents", [51, 1100])
def test_a_longer_chain_of_parents_is_refused(parents):
    encoder, rows = chain(parents)
    with pytest.raises(ValueError, match="more than 50 keys above 'k0'"):
        encoder.fit_transform(pa.table(rows))


@pytest.mark.parametrize("labels", [["2", "10"], ["1", "2"], ["-1", "1"]])
def test_numbers_as_text_are_classes_only_if_the_user_says_so(library, labels):
    frame = library.frame({"k": ["a"] * 4, "y": labels + labels[1:] * 2})
    with pytest.raises(TypeError, match=r"'y' holds numbers as text .* positive"):
        MeanEncoder(["k"], "y").fit(frame)
    assert MeanEncoder(["k"], "y", positive=labels[1]).fit(frame).prior_ == 0.75
    assert MeanEncoder(["k"], "y").fit(library.frame({"k": ["a"] * 4, "y": list("0111")})).prior_ == 0.75


@pytest.mark.parametrize("classes", [["01", "02", "10"], ["-3", "2", "10"], ["10", "2", "a"]])
def test_the_order_of_classes(classes):
    encoder = MeanEncoder(["k"], "y", target_type="multiclass").fit(pd.DataFrame({"k": 0, "y": classes[::-1]}))
    assert encoder.output_columns == [f"k_{name}_te" for name in classes]


def test_classes_are_fixed_by_the_first_fit_or_the_parameter(library):
    def rows(*labels):
        return library.frame({"k": ["a"] * len(labels), "y": list(labels)})

    first = MeanEncoder(["k"], "y", target_type="multiclass").fit(rows(10, 9))
    assert first.partial_fit(rows(9.0, None)).output_columns == ["k_9_te", "k_10_te"]
    with pytest.raises(ValueError, match="holds the class '8', which is not among '9', '10'"):
        first.partial_fit(rows(8))
    listed = MeanEncoder(["k"], "y", target_type="multiclass", classes=[10, 8, 9]).fit(rows(9))
    assert listed.transform_row({"k": "a"}) == {"k_10_te": 0, "k_8_te": 0, "k_9_te": 1}


@pytest.mark.parametrize(
    ("columns", "given", "message"),
    [
        ({"w": [1, -1] * 60}, {"weight": "w"}, "weight.* 'w'"),
        ({"w": [1, None] * 60}, {"weight": "w"}, "weight.* 'w'"),
        ({"w": [1, math.inf] * 60}, {"weight": "w"}, "weight.* 'w'"),
        ({"w": [0] * 120}, {"weight": "w"}, "a weight above zero in 'w'"),
        ({"w": ["1"] * 120}, {"weight": "w"}, "weight column 'w' holds text"),
        ({"y": range(120)}, {"target_type": "multiclass"}, "more than 100 classes"),
        ({"y": [0.5, 1] * 60}, {"target_type": "multiclass"}, "cannot have 0.5 as a class"),
        ({"y": [0, 2] * 60}, {"outputs": "woe"}, "'woe'.* 'y'"),
        ({}, {"columns": [Binned("k", [1])]}, "binned column 'k' holds text"),
    ],
)
def test_bad_rows_are_refused(engine, columns, given, message):
    data = {"k": ["a"] * 120, "y": [0, 1] * 60} | {name: list(values) for name, values in columns.items()}
    with pytest.raises(distenc.DistencError, match=message):
        CatBoostEncoder(**{"columns": ["k"], "target": "y", "order_by": "row"} | given).fit_transform(
            engine.frame(data)
        )


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"parents": {"a": "b", "b": "c", "c": "a"}}, "cycle: 'c' -> 'a' -> 'b' -> 'c'"),
        ({"parents": {"a": "a"}}, "cycle: 'a' -> 'a'"),
        ({"parents": {"a": "z"}}, "'z', which is not a key"),
        ({"outputs": ["mean", "median"]}, "Each of outputs"),
        ({"outputs": []}, "at least one output"),
        ({"target_type": "multiclass", "prior": 0.5}, "prior of every class"),
        ({"target_type": "multiclass", "outputs": "woe"}, "for two classes"),
        ({"target_type": {"z": "multiclass"}}, "'z', which is no target"),
        ({"target": ["y", "a"]}, "also a key"),
        ({"weight": "y"}, "also the weight"),
        ({"columns": [Binned("y", [1])]}, "also a key"),
        ({"columns": [Binned("a", [1]), Binned("a", [2])]}, "both write 'a_bin_te'"),
    ],
)
def test_bad_parameters_are_refused(given, message):
    with pytest.raises(distenc.DistencError, match=message):
        MeanEncoder(**{"columns": list("abc"), "target": "y"} | given).fit(pd.DataFrame())


@pytest.mark.parametrize("edges", [[], [2, 1], [1, 1], [math.nan], [math.inf], ["1"], 5, range(1001)])
def test_bad_edges_are_refused(edges):
    with pytest.raises(distenc.DistencError, match="edges"):
        Binned("age", edges)
