"""Which keys matter, a smoothing for each key, and bins from quantiles."""

import json
import pickle

import numpy as np
import pandas as pd
import pytest

import distenc
import distenc.cli
from distenc.backends.spark.sql import walk
from distenc.encoders import quantiles
from tests.support import oracle, samples
from tests.support.engines import Pandas
from tests.support.oracle import assert_close

DECILES = distenc.Binned("x", quantiles=10)


def adjusted_r_squared(rows, key, labels):
    """From the rows, and only for the share of them that is not alone in its category."""
    groups = labels.groupby([rows[name] for name in np.atleast_1d(key)], dropna=False)
    within = ((labels - groups.transform("mean")) ** 2).sum().sum() / (len(rows) - groups.ngroups)
    return max(1 - within / labels.var().sum(), 0) * (1 - (groups.size() == 1).sum() / len(rows))


@pytest.mark.parametrize("smoothing", [2.0, "auto"])
def test_the_summary(engine, smoothing, tmp_path):
    table, keys = samples.table(0), ["city", ("city", "shop")]
    settings = {"target_type": {"kind": "multiclass"}, "classes": {"kind": ["bus", "car", "it's a van"]}}
    encoder = distenc.MeanEncoder(keys, ["y", "kind"], smoothing=smoothing, **settings)
    encoder.fit(engine.frame(table[:50])).partial_fit(Pandas().frame(table[50:])).save(tmp_path / "m")
    summary = distenc.load(tmp_path / "m").summary()
    assert summary[["key", "target"]].values.tolist() == [[key, target] for key in keys for target in ("y", "kind")]
    for key, target, categories, rare, chosen, explained in summary.values:
        rows = table.to_pandas().dropna(subset=target)
        sizes = rows.groupby(list(np.atleast_1d(key)), dropna=False).size()
        labels = rows[["y"]] if target == "y" else pd.get_dummies(rows["kind"], dtype=float)
        assert (categories, rare, chosen) == (len(sizes), (sizes < 10).mean(), encoder.smoothing_[key][target])
        assert explained == pytest.approx(adjusted_r_squared(rows, key, labels))


def test_ids_and_noise_explain_nothing_and_a_signal_its_share():
    random = np.random.default_rng(0)
    rows = pd.DataFrame(random.integers(500, size=(20_000, 2)), columns=["signal", "noise"])
    rows = rows.assign(id=rows.index, t=rows.index, w=3.0, y=rows["signal"] % 2 * 2 + random.normal(size=len(rows)))
    rows = pd.concat([rows, rows[:5]])
    for settings in ({}, {"weight": "w"}, {"half_life": [100, None]}):
        encoder = distenc.CatBoostEncoder(["id", "noise", "signal"], "y", order_by="t", **settings).fit(rows)
        assert encoder.summary()["explained"].tolist() == pytest.approx([0, 0, 0.5], abs=0.01)


def test_uneven_weights_make_no_signal_of_noise():
    random = np.random.default_rng(0)
    rows = pd.DataFrame({"small": random.integers(1000, size=5000), "large": random.integers(5, size=5000)})
    rows = rows.assign(y=random.normal(size=5000), w=random.lognormal(0, 1.5, 5000))
    explained = distenc.MeanEncoder(["small", "large"], "y", weight="w").fit(rows).summary()["explained"]
    assert explained.tolist() == pytest.approx([np.nan, 0], abs=0.02, nan_ok=True)


@pytest.mark.parametrize(
    ("encoder", "labels"),
    [
        (distenc.CatBoostEncoder("k", "y", order_by="t", half_life=1), [0, 0, 1, 1]),
        (distenc.MeanEncoder("k", "y"), [1e9, 1e9, 1e9 + 1, 1e9 + 1]),
        (distenc.MeanEncoder("k", "y"), [1e200, 1e200, 0, 0]),
        (distenc.TargetEncoder("k", "y"), [3, 3, 3, 3]),
        (distenc.CountEncoder("k"), [0, 0, 1, 1]),
    ],
)
def test_a_share_that_cannot_be_known_is_nan(encoder, labels):
    encoder.fit(pd.DataFrame({"k": list("aabb"), "y": labels, "t": range(4)}))
    (row,) = pickle.loads(pickle.dumps(encoder)).summary().itertuples()
    assert (row.categories, np.isnan(row.explained)) == (2, True)


@pytest.mark.parametrize("scheme", ["ordered", "fold-by"])
@pytest.mark.parametrize("last", ["auto", distenc.Sigmoid(3, 2)])
def test_a_smoothing_for_each_key_and_target(engine, scheme, last, tmp_path, monkeypatch):
    monkeypatch.setattr(walk, "MOST_WINDOWS", 2)
    table, encoder = samples.table(0), samples.SCHEMES[scheme]()
    default = encoder.smoothing
    by_key = {"city": {"y": 7, "flag": default}, "user": {"y": default, "flag": default}}
    by_key[("city", "shop")] = {"y": last, "flag": last}
    vars(encoder).update(columns=list(by_key), target=["y", "flag"])
    encoder.smoothing = {"city": {"y": 7}, ("city", "shop"): last}
    trained = engine.train(encoder, table)
    encoder.save(tmp_path / "m")
    scored = Pandas().score(distenc.load(tmp_path / "m"), table)

    pairs = [(key, target, value) for key, by_target in by_key.items() for target, value in by_target.items()]
    for output, (key, target, value) in enumerate(pairs):
        alone = samples.SCHEMES[scheme](smoothing=value)
        vars(alone).update(columns=[key], target=target)
        assert_close(trained[output], oracle.training_values(alone, table)[0])
        assert_close(scored[output], oracle.scoring_values(alone, table, table)[0])


def test_the_chosen_smoothing_can_be_given_back():
    table, chooser = samples.table(0), samples.featured("fold-by", "targets", 3)
    expected = Pandas().train(chooser, table)
    assert chooser.smoothing == "auto"
    chooser.smoothing = chooser.smoothing_
    assert_close(Pandas().train(chooser, table), expected)


@pytest.mark.parametrize(
    ("smoothing", "message"),
    [({"K": 1}, "names 'K', which is not a key"), ({"k": {"z": 1}}, "not a target"), ({"k": -1}, "at least 0")],
)
def test_a_wrong_smoothing_by_key(smoothing, message):
    with pytest.raises(ValueError, match=message):
        distenc.MeanEncoder("k", "y", smoothing=smoothing).fit(pd.DataFrame({"k": [1], "y": [1]}))


def numbers(seed, rows=200):
    random = np.random.default_rng(seed)
    return {"x": np.where(random.random(rows) < 0.1, np.nan, random.normal(seed, 1, rows)), "y": random.random(rows)}


def test_quantiles_come_from_the_first_fit_and_are_saved(engine, tmp_path):
    first, second = numbers(0), numbers(1)
    encoder = distenc.MeanEncoder([DECILES], "y")
    fixed = distenc.MeanEncoder([distenc.Binned("x", np.nanquantile(first["x"], np.arange(1, 10) / 10))], "y")
    assert_close(engine.train(encoder, first), oracle.training_values(fixed, first))
    encoder.save(tmp_path / "m")
    loaded = distenc.load(tmp_path / "m").partial_fit(Pandas().frame(second))
    both = {name: np.concatenate([first[name], second[name]]) for name in first}
    assert_close(engine.score(loaded, second), oracle.scoring_values(fixed, both, second))
    assert loaded.fit(Pandas().frame(second)).table(DECILES)["count"][:10].tolist() == pytest.approx([18] * 10, abs=1)


def test_sampled_quantiles_are_the_same_on_every_engine(engine, monkeypatch):
    monkeypatch.setattr(quantiles, "_SAMPLED_VALUES", 50)
    tables = [distenc.CountEncoder(DECILES).fit(one.frame(numbers(0))).table(DECILES) for one in (engine, Pandas())]
    assert tables[0].equals(tables[1])


@pytest.mark.parametrize(
    ("values", "counts"), [([0] * 90 + [1, 2] * 5, [90, 10]), ([1, 2] * 5 + [3] * 90, [10, 90]), ([7] * 5, [5])]
)
def test_a_value_that_fills_several_quantiles_has_one_bin(values, counts):
    bins = distenc.Binned("x", quantiles=4)
    assert distenc.CountEncoder(bins).fit(pd.DataFrame({"x": values})).table(bins)["count"].tolist() == counts


def test_what_quantiles_refuse():
    def fitted(values):
        return distenc.CountEncoder(DECILES).fit(pd.DataFrame({"x": values}))

    for values in ([np.nan], [1, np.inf]):
        with pytest.raises(ValueError, match="needs some values, and no infinite one"):
            fitted(values)
    with pytest.raises(TypeError, match="The binned column 'x' holds text"):
        fitted(["a"])
    with pytest.raises(ValueError, match="found other quantiles"):
        fitted([1, 2]).merge(fitted([1, 3]))
    with pytest.raises(TypeError, match="either edges"):
        distenc.Binned("x", [1], quantiles=2)


def test_quantiles_and_the_summary_on_the_command_line(tmp_path, capsys):
    pd.DataFrame({"x": range(40), "y": [0] * 20 + [1] * 20}).to_parquet(rows := tmp_path / "rows.parquet")
    job = [rows, "--model", tmp_path / "m", "--bins", "x=quantiles(2)"]
    distenc.cli.main(["fit", *job, "--columns", "x", "--target", "y"])
    distenc.cli.main(["update", *job, "--batch-id", 1])
    distenc.cli.main(["inspect", tmp_path / "m"])
    assert "0% of the categories are rare, smoothing m = 1, explains 100.0%" in capsys.readouterr().out
    distenc.cli.main(["inspect", tmp_path / "m", "--json"])
    assert json.loads(capsys.readouterr().out)["settings"]["columns"] == [
        {"name": "x", "edges": [19.5], "quantiles": 2}
    ]
