"""`tune`: its losses are those of the real training values, and it finds what was planted."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from matplotlib.figure import Figure
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.neighbors import KNeighborsRegressor
from sklearn.svm import SVC

import distenc
from distenc import CatBoostEncoder, CountEncoder, FeatureSet, TargetEncoder
from distenc.tuning import search
from tests.support import oracle, planted, samples
from tests.support.engines import Lists, Pandas
from tests.support.oracle import assert_close

KEYS = planted.DRIFTING_KEYS
FRAME = planted.drifting_log()

ORDERED = CatBoostEncoder(KEYS, "y", order_by="t")


def tune(encoder, frame=FRAME, **given):
    return distenc.tune(encoder, frame, progress=False, **given)


def chosen(result):
    return result.table[result.table["chosen"]].set_index("key")


ENCODERS = {
    "late": lambda: CatBoostEncoder(["city", "shop"], "y", order_by="t", label_time="known", refresh=2, weight="w"),
    "folds": lambda: TargetEncoder([("city", "shop")], "flag", fold_by="row", min_count=2, missing="prior"),
}


@pytest.mark.parametrize("name", ENCODERS)
@pytest.mark.parametrize("engine", ["pandas", "polars", "lists", "files", "dask-threads", "spark-arrow"], indirect=True)
def test_each_loss_is_that_of_the_training_values(engine, name):
    table, encoder = samples.timed_table(0, 60), ENCODERS[name]()
    result = tune(encoder, engine.frame(table))
    assert result.table["half_life"].nunique() == (name == "late")
    labels = table[encoder.target].cast(pa.float64()).to_numpy()
    weights = table["w"].to_numpy() if encoder.weight else np.ones(len(table))
    for row in result.table[::7].itertuples():
        vars(encoder).update(columns=[row.key], smoothing=row.smoothing, half_life=row.half_life)
        errors = np.square(oracle.training_values(encoder, table)[0] - labels)
        assert_close(row.loss, np.average(errors[~np.isnan(errors)], weights=weights[~np.isnan(errors)]) ** 0.5)


def test_a_sample_of_the_rows_has_their_values_in_the_whole_frame(monkeypatch):
    monkeypatch.setattr(search, "_MOST_ROWS", 1500)
    shuffled = pa.Table.from_pandas(FRAME.sample(frac=1, random_state=0), preserve_index=False)
    for encoder in (CatBoostEncoder(KEYS, "y", order_by="t", label_delay=5), TargetEncoder(KEYS, "y")):
        in_memory, in_pieces = (tune(encoder, engine.frame(shuffled)).table for engine in (Pandas(), Lists()))
        assert_close(in_pieces["loss"], in_memory["loss"])
        with monkeypatch.context() as patch:
            patch.setattr(search, "_MOST_ROWS", 10_000)
            whole = tune(encoder, shuffled).table
        assert 0 < np.abs(in_memory["gain"] - whole["gain"]).max() < 0.05


def test_it_finds_each_keys_half_life_and_drops_noise():
    encoder = CatBoostEncoder(KEYS, "y", order_by="t", outputs=["mean", "count"], prefix="p_")
    result = tune(encoder)
    assert chosen(result)["half_life"]["moody"] == 30
    assert chosen(result)["half_life"]["steady"] in (None, 1000)  # the longest, whose loss differs by 0.15%
    assert (encoder.columns, encoder.half_life, hasattr(encoder, "prior_")) == (KEYS, None, False)
    encoded = result.best.fit_transform(FRAME)
    assert result.best.output_columns == ["p_steady_te", "p_steady_count", "p_moody_te", "p_moody_count"]
    assert_close(((encoded["p_moody_te"] - FRAME["y"]) ** 2).mean() ** 0.5, chosen(result)["loss"]["moody"])
    assert_close(result.table["gain"], 1 - result.table["loss"] / result.loss_without_encoding)


@pytest.mark.parametrize("learner", [None, LinearRegression()])
def test_the_best_is_none_if_no_key_helps(learner):
    rows = FRAME.assign(y=FRAME["x"])
    assert tune(CatBoostEncoder(["noise"], "y", order_by="t"), rows, learner=learner).best is None


def test_the_smoothings_follow_what_a_late_label_has_lost():
    table = tune(CatBoostEncoder(["moody"], "y", order_by="t", label_delay=70, half_life=10)).table
    least = table.groupby(table["half_life"].map(str))["smoothing"].min()
    assert least["10"] == pytest.approx(least["None"] / 128, rel=0.05)


@pytest.mark.parametrize("order", [None, distenc.Shuffled("t"), ["t", "x"], "digits"], ids=str)
def test_an_order_that_is_no_time_gets_only_a_smoothing(order):
    rows = FRAME.assign(digits=20240101 + FRAME["t"] // 300)
    best = tune(CatBoostEncoder(["steady"], "y", order_by=order), rows).best
    assert (best.half_life, best.smoothing) == (None, 3)


def test_dates_get_half_lives_in_days():
    rows = FRAME.assign(t=pd.to_datetime(FRAME["t"] // 60, unit="D").dt.date)
    assert set(tune(ORDERED, rows).table["half_life"]) == {None, "7d", "3d", "1d"}


def test_a_learner_chooses_among_the_finalists_and_drops_a_useless_encoder():
    useless = CountEncoder([("noise", "steady"), ("noise", "moody"), "noise", "steady"], order_by="t")
    features = FeatureSet([useless, CatBoostEncoder(KEYS, "y", order_by="t")])
    assert len(tune(features).best.encoders) == 3
    result = tune(features, learner=LinearRegression(), beside="x")
    trials = result.trials.set_index("finalist")
    assert trials["chosen"].sum() == 1
    assert trials["loss"][trials["chosen"]].item() < trials["loss"]["as given"] < trials["loss"]["no encoding"] < 1.9
    assert {type(one) for one in result.best.encoders} == {CatBoostEncoder}
    assert result.best.fit_transform(FRAME)["moody_te"][1:].notna().all()


class Witness(RegressorMixin, BaseEstimator):
    def fit(self, features, labels):
        self.latest_ = features["known"].max()
        return self

    def predict(self, features):
        assert self.latest_ < features["t"].min()
        return np.zeros(len(features))


def test_a_learner_gets_only_labels_that_were_known_before_its_test():
    rows = FRAME.eval("known = t + noise * 10").eval("arrival = known")
    encoder = CatBoostEncoder(["steady"], "y", order_by="t", label_time="arrival")
    assert len(tune(encoder, rows, learner=Witness(), beside=pd.Index(["t", "known"])).trials) > 2


def test_encoders_of_one_key_stay_apart():
    fading = CatBoostEncoder(["steady"], "y", order_by="t", half_life=[10, 100])
    result = tune(FeatureSet([fading, CatBoostEncoder(["steady"], "y", order_by="t")]))
    assert result.best.fit(FRAME).output_columns == ["steady_te", "1_steady_te"]
    assert len(result.plot(ax=Figure().subplots()).lines) == 3


def test_a_learner_does_not_keep_noise_for_a_gain_by_chance():
    rows = FRAME.assign(noise=FRAME["noise"] % 3, y=FRAME["x"] + np.random.default_rng(1).normal(size=len(FRAME)))
    result = tune(CatBoostEncoder(["noise"], "y", order_by="t"), rows, learner=LinearRegression(), beside="x")
    assert result.best is None


def test_other_targets_may_be_encoded_in_any_way():
    features = FeatureSet([ORDERED, distenc.MeanEncoder(["moody"], "x", prefix="x_")])
    assert tune(features, beside=[]).best.encoders[-1].target == "x"


@pytest.mark.parametrize("target_type", ["auto", "multiclass"])
def test_a_classifier_on_folds(target_type):
    classes = ["low", "high"] if target_type == "auto" else ["low", "middle", "high"]
    rows = FRAME.assign(y=pd.qcut(FRAME["y"], len(classes), classes).astype(str))
    result = tune(TargetEncoder(KEYS, "y", target_type=target_type), rows, learner=LogisticRegression())
    assert result.trials["loss"][0] == pytest.approx(np.log(len(classes)), abs=0.01)
    assert "steady" in result.best.columns


@pytest.mark.parametrize(("order", "ticks"), [({"order_by": "t"}, "none"), ({}, "0.3")])
def test_the_plot_has_a_line_for_each_key_and_progress_is_shown(capsys, order, ticks):
    axes = distenc.tune(CatBoostEncoder(KEYS, "y", **order), FRAME).plot(ax=Figure().subplots())
    assert [text.get_text() for text in axes.get_legend().get_texts()] == [*KEYS, "no encoding"]
    assert axes.lines[0].get_xdata()[0] == ticks
    assert "judging the settings by 5,999 rows" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("encoder", "given", "message"),
    [
        (distenc.MeanEncoder(KEYS, "y"), {}, "needs a CatBoostEncoder or a TargetEncoder"),
        (TargetEncoder(KEYS, "y", outputs="count"), {}, "with the output 'mean' or 'woe'"),
        (FeatureSet([ORDERED, distenc.MeanEncoder(KEYS, "y", prefix="p")]), {}, "a training row its own label"),
        (FeatureSet([ORDERED, TargetEncoder(KEYS, "y", prefix="p")]), {}, "the labels of later rows"),
        (
            CatBoostEncoder(KEYS, "y", order_by="t", label_time="x"),
            {"beside": "x", "learner": LinearRegression()},
            "names the label_time column",
        ),
        (
            TargetEncoder(["steady"], "y", weight="moody"),
            {"learner": KNeighborsRegressor()},
            "must take .* sample_weight",
        ),
        (TargetEncoder(KEYS, ["y", "x"]), {}, "one target"),
        (TargetEncoder(KEYS, "y", parents={"steady": "moody"}), {}, "takes no parents"),
        (TargetEncoder(KEYS, "y"), {"beside": "x"}, "Give a learner"),
        (TargetEncoder(KEYS, "y"), {"beside": "y", "learner": LinearRegression()}, "names the target"),
        (TargetEncoder(KEYS, "y"), {"beside": "z", "learner": LinearRegression()}, "no column 'z'"),
        (TargetEncoder(KEYS, "y"), {"learner": LinearRegression}, "must be a scikit-learn estimator"),
        (TargetEncoder(KEYS, "y"), {"learner": SVC()}, "no predict_proba"),
        (TargetEncoder(KEYS, "y"), {"learner": LogisticRegression()}, "other than 0 and 1"),
        (CatBoostEncoder(KEYS, "y", order_by="t", refresh=10**6), {}, "No labelled row sees"),
    ],
)
def test_refusals(encoder, given, message):
    with pytest.raises(distenc.DistencError, match=message):
        tune(encoder, **given)
