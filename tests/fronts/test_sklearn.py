"""The transformers for scikit-learn."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import sklearn
from sklearn.base import clone
from sklearn.compose import ColumnTransformer
from sklearn.model_selection import GridSearchCV, GroupKFold, KFold, ShuffleSplit, StratifiedKFold, TimeSeriesSplit
from sklearn.pipeline import make_pipeline
from sklearn.tree import DecisionTreeClassifier
from sklearn.utils import estimator_checks

import distenc
from distenc.sklearn import CatBoostEncoder, CountEncoder, TargetEncoder
from tests.support import oracle, samples
from tests.support.engines import to_pandas
from tests.support.oracle import assert_close

# scikit-learn's checks encode random floats.
pytestmark = pytest.mark.filterwarnings("ignore:By default every column is encoded")

NAMES = ["city", "shop", "size"]
TRAIN, TEST = samples.table(0), samples.table(1)
LEAK_FREE = "fit_transform gives training values, which must differ from those of transform"
EXCEPTIONS = dict.fromkeys(["check_transformer_general", "check_transformer_data_not_an_array"], LEAK_FREE)
EXCEPTIONS["check_sample_weight_equivalence_on_dense_data"] = "min_count and 'auto' count rows, whatever they weigh"
CONTAINERS = {
    "pandas": lambda table: to_pandas(table).set_axis(np.arange(len(table))[::-1]),
    "unnamed": lambda table: to_pandas(table).set_axis(range(table.num_columns), axis=1),
    "polars": pl.from_arrow,
    "arrow": lambda table: table,
    "array": lambda table: to_pandas(table).to_numpy(object),
    "list": lambda table: [list(row.values()) for row in table.to_pylist()],
}


@estimator_checks.parametrize_with_checks(
    [CatBoostEncoder(), TargetEncoder()],
    expected_failed_checks=lambda _: EXCEPTIONS,
)
def test_estimator_checks(estimator, check):
    check(estimator)


@estimator_checks.parametrize_with_checks([CountEncoder()])
def test_estimator_checks_without_a_target(estimator, check):
    check(estimator)


@pytest.mark.parametrize("class_", [CatBoostEncoder, TargetEncoder])
@pytest.mark.parametrize(
    "check",
    [
        "check_dataframe_column_names_consistency",
        "check_transformer_get_feature_names_out",
        "check_transformer_get_feature_names_out_pandas",
        "check_get_feature_names_out_error",
        "check_set_output_transform",
        "check_set_output_transform_pandas",
        "check_set_output_transform_polars",
        "check_global_output_transform_pandas",
    ],
)
@pytest.mark.filterwarnings("ignore:X .* feature names")  # the checks mix frames and arrays on purpose
def test_the_checks_of_names_and_outputs(class_, check):
    getattr(estimator_checks, check)(class_.__name__, class_())


@pytest.mark.parametrize("container", CONTAINERS)
@pytest.mark.parametrize(("class_", "seed"), [(CatBoostEncoder, 0), (CatBoostEncoder, 1), (TargetEncoder, 2)])
def test_values_are_those_of_the_core(container, class_, seed):
    settings, wrap = samples.settings(seed), CONTAINERS[container]
    ours, core = class_(**settings), getattr(distenc, class_.__name__)(NAMES, "y", **settings)
    y = TRAIN["y"].to_pandas()  # with another index than X's
    assert_close(ours.fit_transform(wrap(TRAIN.select(NAMES)), y).T, oracle.training_values(core, TRAIN))
    for fitted in (pickle.loads(pickle.dumps(ours)), clone(ours).fit(wrap(TRAIN.select(NAMES)), y.to_frame())):
        assert_close(fitted.transform(wrap(TEST.select(NAMES))).T, oracle.scoring_values(core, TRAIN, TEST))


def test_weights_targets_outputs_parents_and_bins():
    given = {"outputs": ["mean", "share"], "target_type": {"kind": "multiclass"}}
    ours = TargetEncoder([0, (0, samples.AGE)], parents={(0, samples.AGE): "city"}, **given)
    keys = ["city", ("city", samples.AGE)]
    core = distenc.TargetEncoder(keys, ["y", "kind"], parents={keys[1]: "city"}, weight="w", **given)
    X, y = TRAIN.select(["city", "age"]), to_pandas(TRAIN.select(["y", "kind"]))
    assert_close(ours.fit_transform(X, y, sample_weight=TRAIN["w"]).T, oracle.training_values(core, TRAIN))
    assert list(clone(ours).fit(X, y).get_feature_names_out()) == core.fit(TRAIN).output_columns


def test_late_and_fading_labels():
    rows = TRAIN.append_column("known", pa.array(TRAIN["t"].to_numpy() + TRAIN["day"].to_numpy()))
    encoder = CatBoostEncoder(order_by="t", label_time=-1, half_life=5)
    values = encoder.fit_transform(to_pandas(rows.select(["city", "t", "known"])), rows["y"].to_numpy())
    core = distenc.CatBoostEncoder(
        ["city"], "y", order_by="t", label_time="known", half_life=5, prior=distenc.Visible(0.5)
    )
    assert_close(values.T, oracle.training_values(core, rows))


def test_columns_and_order():
    X, y = CONTAINERS["pandas"](TRAIN.select(["city", "shop", "t"])).rename(columns={"shop": "y"}), TRAIN["y"]
    ours = CatBoostEncoder(order_by="t", dtype="float32").set_output(transform="pandas")
    encoded = ours.fit_transform(X, y)
    assert encoded.dtypes.to_dict() == {"city_te": np.float32, "y_te": np.float32}
    assert encoded.index.equals(X.index)
    ours = CatBoostEncoder([(0, "y")], order_by=-1)
    core = distenc.CatBoostEncoder([("city", "shop")], "y", order_by="t")
    assert_close(ours.fit_transform(X, y).T, oracle.training_values(core, TRAIN))
    assert list(ours.get_feature_names_out()) == ["city__y_te"]


@pytest.mark.parametrize("cv", [KFold(3, shuffle=True, random_state=0), StratifiedKFold(2), GroupKFold(4), "listed", 3])
def test_folds(cv):
    X, y, groups = to_pandas(TRAIN.select(NAMES)), TRAIN["day"].to_numpy(), TRAIN["user"].to_pylist()
    groups = groups if isinstance(cv, GroupKFold | int) else None
    data, folds = TRAIN, np.zeros(len(X), int)
    if cv == 3:
        core = distenc.TargetEncoder(NAMES, "day", folds=3, fold_by="user", seed=1)
    else:
        splits = list((KFold(4) if cv == "listed" else cv).split(X, y, groups))
        for fold, (_, test) in enumerate(splits):
            folds[test] = fold
        cv = splits if cv == "listed" else cv
        core, data = distenc.TargetEncoder(NAMES, "day", fold_column="fold"), TRAIN.append_column("fold", [folds])
    assert_close(TargetEncoder(cv=cv, seed=1).fit_transform(X, y, groups).T, oracle.training_values(core, data))


@pytest.mark.parametrize(
    "y",
    [
        pa.chunked_array([pa.array(["y", None, "y", "n"]).dictionary_encode()]),
        pa.table({"y": pa.array(["y", None, "y", "n"]).dictionary_encode()}),
        pl.Series(["y", None, "y", "n"], dtype=pl.Categorical),
        pd.array([True, None, True, False]),
        np.ma.array([1, -999, 1, 0], mask=[0, 1, 0, 0]),
    ],
    ids=["arrow", "table", "polars", "extension", "masked"],
)
def test_a_null_in_y_is_no_label(y):
    assert_close(CatBoostEncoder(prior=0.5).fit_transform(np.c_[[7, 7, 7, 8]], y), [0.5, 0.75, 0.75, 0.5])


def test_the_values_of_a_list_or_a_masked_array_keep_their_types():
    encoder = CatBoostEncoder(min_count=1, smoothing=0).fit([[2**60, True, 0.5], [2**60 + 1, False, None]], [0, 1])
    assert encoder.transform([[2**60 + 1, True, 0.5]]).tolist() == [[1, 0, 0]]
    masked = np.ma.array([[7], [7]], mask=[[0], [1]])
    assert encoder.fit(masked, [0, 1]).transform([[7], [None]]).tolist() == [[0], [1]]


def test_column_names_that_are_numbers_or_outputs():
    with pytest.raises(ValueError, match="1 could mean a position"):
        CatBoostEncoder([1]).fit(pd.DataFrame({1: ["a"], 2: ["b"]}), [1])
    X = pd.DataFrame({"k": list("aaab"), "k_te": list("aaab")})
    encoded = CatBoostEncoder().set_output(transform="pandas").fit_transform(X, [1, 0, 1, 0])
    assert encoded.to_dict("list") == dict.fromkeys(["k_te", "k_te_te"], [0.5, 0.75, 0.5, 0.5])  # noqa: RUF024


def test_groups_are_routed():
    X, y, groups = to_pandas(TRAIN.select(NAMES)), TRAIN["day"].to_numpy(), TRAIN["user"].to_pylist()
    with sklearn.config_context(enable_metadata_routing=True):
        pipeline = make_pipeline(TargetEncoder(cv=GroupKFold(2)).set_fit_request(groups=True), "passthrough")
        routed = pipeline.fit_transform(X, y, groups=groups)
    assert_close(routed, TargetEncoder(cv=GroupKFold(2)).fit_transform(X, y, groups))


@pytest.mark.parametrize("class_", [CatBoostEncoder, TargetEncoder])
def test_a_search_over_a_column_transformer_learns_the_signal_and_not_the_ids(class_):
    random = np.random.default_rng(0)
    X = pd.DataFrame({"id": np.arange(600).astype(str), "k": random.integers(20, size=600), "noise": 0.0})
    y = np.where((X["k"] % 2 == 0) ^ (random.random(600) < 0.1), "yes", "no")
    columns = ColumnTransformer([("te", class_(), ["id", "k"])], remainder="passthrough")
    pipeline = make_pipeline(columns, DecisionTreeClassifier(max_depth=1))
    search = GridSearchCV(pipeline, {"columntransformer__te__min_count": [1000, 1]}, cv=3).fit(X, y)
    assert search.best_params_ == {"columntransformer__te__min_count": 1}
    assert search.best_score_ > 0.85
    assert list(search.best_estimator_[0].get_feature_names_out()) == ["te__id_te", "te__k_te", "remainder__noise"]


@pytest.mark.parametrize(
    ("encoder", "y", "message"),
    [
        (TargetEncoder(cv=TimeSeriesSplit(2)), range(6), "test each row exactly once"),
        (TargetEncoder(cv=ShuffleSplit(2, random_state=0)), range(6), "test each row exactly once"),
        (TargetEncoder(cv=[([4, 5], [0, 1, 2]), ([0, 1, 2], [3, 4, 5])]), range(6), "train on all the others"),
        (TargetEncoder(cv=1), range(6), "cv must be at least 2"),
        (TargetEncoder(), range(5), "y has 5 values, but there are 6 rows"),
        (TargetEncoder(), np.ones((6, 2, 2)), "y0 must be one column"),
        (TargetEncoder([1]), range(6), "no column at position 1"),
        (TargetEncoder(["K"]), range(6), "Did you mean 'k'"),
        (TargetEncoder("categorical"), range(6), "no column of text"),
        (TargetEncoder(remainder="keep"), range(6), "remainder must be one of"),
    ],
)
def test_errors(encoder, y, message):
    with pytest.raises(distenc.DistencError, match=message):
        encoder.fit_transform(pa.table({"k": range(6)}), y)


@pytest.mark.parametrize("timing", [{"half_life": 2}, {"refresh": 2}, {"label_delay": 2}])
def test_a_row_that_sees_no_label_gets_a_constant(timing):
    X = pd.DataFrame({"k": "a", "t": range(8)})
    encoder = CatBoostEncoder(order_by="t", outputs=["mean", "variance"], **timing)
    for y in ([0] * 8, [7, 9] * 4):
        values = encoder.fit_transform(X, y)
        assert values[0].tolist() == [0.5, 0]
        assert not np.isnan(values).any()
    assert encoder.prior == "auto"
    assert np.isnan(encoder.set_params(prior="visible").fit_transform(X, y)[0]).all()


def test_rows_that_are_sorted_by_y_need_an_order():
    X, y = pd.DataFrame({"k": ["a", "b"] * 100, "id": range(200)}), [0] * 100 + [1] * 100
    with pytest.raises(ValueError, match="Shuffled"):
        CatBoostEncoder(["k"]).fit_transform(X, y)
    assert CatBoostEncoder(["k"], order_by=distenc.Shuffled("id")).fit_transform(X, y).shape == (200, 1)


def test_the_order_may_be_declared_text():
    encoder = clone(CatBoostEncoder(order_by=distenc.AsText("t")))
    assert encoder.fit_transform(pd.DataFrame({"k": "a", "t": ["r2", "r1"]}), [0, 1]).tolist() == [[0.75], [0.5]]


@pytest.mark.parametrize("container", [pd.DataFrame, pl.DataFrame, pa.table])
def test_a_column_without_a_value_at_fit_may_hold_text_later(container):
    encoder = TargetEncoder(columns="categorical", remainder="passthrough")
    encoder.fit(container({"note": [np.nan] * 2, "area": [np.nan, 5.0]}), [1, 3])
    assert list(encoder.get_feature_names_out()) == ["note_te", "area"]
    assert encoder.transform(container({"note": ["new"], "area": [7.0]})).tolist() == [[2, 7]]
