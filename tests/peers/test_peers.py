"""Agreement with other libraries, where their definitions are ours."""

import category_encoders
import numpy as np
import pandas as pd
import pyspark.ml.feature
import pytest
from sklearn import preprocessing
from sklearn.model_selection import KFold

import distenc
import distenc.sklearn
import distenc.spark
from tests.support.oracle import assert_close

pytestmark = pytest.mark.filterwarnings("ignore:::category_encoders", "ignore:::sklearn")

KEYS = ["few", "many"]


def rows(seed, size=300):
    random = np.random.default_rng(seed)
    few, many = random.integers(5, size=size), random.integers(200, size=size)
    return {"few": few, "many": many, "y": random.normal(few), "t": np.arange(size)}


@pytest.mark.parametrize(("normalize", "output"), [(False, "count"), (True, "share")])
def test_the_counts_of_category_encoders(library, normalize, output):
    train, test = (
        {**data, "few": [f"c{code}" if code else None for code in data["few"]]} for data in map(rows, (0, 1))
    )
    peer = category_encoders.CountEncoder(cols=KEYS, normalize=normalize)
    ours = distenc.CountEncoder(KEYS, outputs=output)
    assert_close(library.train(ours, train), peer.fit_transform(keys_of(train)).to_numpy().T)
    assert_close(library.score(ours, test), peer.transform(keys_of(test)).to_numpy().T)


def keys_of(data):
    return pd.DataFrame(data)[KEYS]


@pytest.mark.parametrize(
    ("peer", "ours"),
    [
        (
            lambda: category_encoders.CatBoostEncoder(cols=KEYS, a=2),
            distenc.CatBoostEncoder(KEYS, "y", order_by="t", smoothing=2),
        ),
        (
            lambda: category_encoders.TargetEncoder(cols=KEYS, min_samples_leaf=20, smoothing=10),
            distenc.MeanEncoder(KEYS, "y", smoothing=distenc.Sigmoid(20, 10)),
        ),
        (lambda: category_encoders.MEstimateEncoder(cols=KEYS, m=3), distenc.MeanEncoder(KEYS, "y", smoothing=3)),
        (
            lambda: category_encoders.MEstimateEncoder(cols=KEYS, handle_unknown="return_nan"),
            distenc.MeanEncoder(KEYS, "y", smoothing=1, unseen="null"),
        ),
    ],
    ids=["CatBoostEncoder", "TargetEncoder", "MEstimateEncoder", "handle_unknown"],
)
def test_category_encoders(library, peer, ours):
    train, test, peer = rows(0), rows(1), peer()
    assert_close(library.train(ours, train), peer.fit_transform(keys_of(train), train["y"]).T)
    assert_close(library.score(ours, test), peer.transform(keys_of(test)).T)


def test_scikit_learn_on_given_folds(library):
    train, test = rows(0), rows(1)
    folds = np.empty(len(train["y"]), int)
    for fold, (_, held_out) in enumerate(KFold(4).split(folds)):
        folds[held_out] = fold
    peer = scikit_learn()
    ours = distenc.TargetEncoder(KEYS, "y", fold_column="fold", smoothing=3.0)
    assert_close(library.train(ours, train | {"fold": folds}), peer.fit_transform(keys_of(train), train["y"]).T)
    assert_close(library.score(ours, test), peer.transform(keys_of(test)).T)


def scikit_learn():
    takes_splitters = preprocessing.TargetEncoder().shuffle == "deprecated"
    splitting = {"cv": KFold(4)} if takes_splitters else {"cv": 4, "shuffle": False}
    return preprocessing.TargetEncoder(smooth=3.0, target_type="continuous", **splitting)


@pytest.mark.parametrize(
    ("peer", "ours"),
    [
        (scikit_learn, distenc.sklearn.TargetEncoder(smoothing=3.0, cv=KFold(4))),
        (lambda: category_encoders.CatBoostEncoder(cols=KEYS), distenc.sklearn.CatBoostEncoder()),
    ],
)
def test_transformers(peer, ours):
    train, test, peer = rows(0), keys_of(rows(1)), peer()
    assert_close(*(encoder.fit_transform(keys_of(train), train["y"]) for encoder in (ours, peer)))
    assert_close(ours.transform(test), peer.transform(test))


def test_scikit_learn_guesses_classes_and_does_not_shrink_labels_that_agree():
    X, y = [["a"], ["a"], ["b"], ["b"]], [5, 5, 5, 7]
    assert_close(preprocessing.TargetEncoder().fit(X, y).transform([["a"]]), [0])
    assert 5 < distenc.sklearn.TargetEncoder().fit(X, y).transform([["a"]]).item() < 5.5


def test_mllib(spark_engine):
    if not hasattr(pyspark.ml.feature, "TargetEncoder"):
        pytest.skip("MLlib's TargetEncoder came with Spark 4.0")
    train, test = spark_engine.frame(rows(0)), spark_engine.frame(rows(1))
    ours = distenc.MeanEncoder(KEYS, "y", smoothing=3.0).fit(train)
    peer = pyspark.ml.feature.TargetEncoder(
        inputCols=KEYS,
        outputCols=ours.output_columns,
        labelCol="y",
        targetType="continuous",
        smoothing=3.0,
        handleInvalid="keep",
    ).fit(train)
    stage = distenc.spark.TargetEncoder(inputCols=KEYS, labelCol="y", smoothing=3.0).fit(train)
    for model in (ours, stage):
        assert_close(*(spark_engine.values(ours, scorer.transform(test)) for scorer in (model, peer)))
