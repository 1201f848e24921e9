"""The stages for `pyspark.ml`."""

import datetime as dt
import gc
import inspect
import pickle
import weakref
from pathlib import Path

import numpy as np
import pytest
from pyspark.ml import Estimator, Model, Pipeline, PipelineModel
from pyspark.ml.classification import DecisionTreeClassifier
from pyspark.ml.evaluation import Evaluator
from pyspark.ml.feature import SQLTransformer, StringIndexer, VectorAssembler
from pyspark.ml.tuning import CrossValidator, ParamGridBuilder

import distenc
from distenc.backends.spark import heap
from distenc.spark import CatBoostEncoder, CatBoostEncoderModel, CountEncoder, TargetEncoder, TargetEncoderModel
from tests.support import feature_sets, oracle, samples
from tests.support.engines import Spark
from tests.support.oracle import assert_close
from tests.support.work import work_done

DATA, KEYS = samples.table(0, rows=30), ["city", ("city", "shop")]
PAIRS = {
    "ordered": (
        lambda: CatBoostEncoder(inputCols=KEYS, labelCol="y", orderCol=distenc.Shuffled("row", 2), minCount=1),
        distenc.CatBoostEncoder(KEYS, "y", order_by=distenc.Shuffled("row", 2), min_count=1),
    ),
    "folds": (
        lambda: TargetEncoder(inputCols=KEYS, labelCol="y", foldBy="user", smoothing=distenc.Sigmoid(2, 1), seed=3),
        distenc.TargetEncoder(KEYS, "y", fold_by="user", smoothing=distenc.Sigmoid(2, 1), seed=3),
    ),
}
STAGE, CORE = PAIRS["folds"]


@pytest.fixture
def on(spark, tmp_path):
    engine = Spark(spark, tmp_path, "auto", ansi=True)
    with engine.active():
        yield engine


class Same(Model):
    def _transform(self, dataset):
        return dataset


class Learner(Estimator):
    """Keeps the frames that it is fitted on. Its copies share the list."""

    def __init__(self):
        super().__init__()
        self.frames = []

    def _fit(self, dataset):
        self.frames.append(dataset)
        return Same()


class Judge(Evaluator):
    def __init__(self):
        super().__init__()
        self.frames = []

    def _evaluate(self, dataset):
        self.frames.append(dataset)
        return -len(self.frames)


def assert_trained(on, frame, core=CORE, data=DATA):
    assert_close(on.values(core, frame), oracle.training_values(core, data))


def assert_scored(on, frame, core=CORE, fitted=DATA, data=DATA):
    assert_close(on.values(core, frame), oracle.scoring_values(core, fitted, data))


@pytest.mark.parametrize("pair", PAIRS)
def test_the_next_stage_gets_training_values_and_the_pipeline_then_looks_up(spark_engine, pair):
    """This fails if PySpark changes how `Pipeline.fit` calls its stages."""
    (stage, core), learner, frame = PAIRS[pair], Learner(), spark_engine.frame(DATA)
    model = Pipeline(stages=[stage(), learner]).fit(frame)
    assert_trained(spark_engine, learner.frames[0], core)
    assert_scored(spark_engine, model.transform(frame), core)


@pytest.mark.smoke
def test_a_tool_may_wrap_fit_but_not_bypass_it(on, monkeypatch):
    fit, learner, frame = Estimator.fit, Learner(), on.frame(DATA)
    monkeypatch.setattr(Estimator, "fit", lambda *arguments, **keywords: fit(*arguments, **keywords))
    model = Pipeline(stages=[STAGE(), learner]).fit(frame)
    assert_trained(on, learner.frames[0])
    assert_scored(on, model.transform(frame))
    monkeypatch.setattr(Estimator, "fit", lambda estimator, rows: estimator._fit(rows))
    with pytest.raises(ValueError, match="cannot tell when to give training values"):
        Pipeline(stages=[STAGE(), learner]).fit(frame)


def test_a_last_stage_looks_up_and_needs_no_folds(on):
    frame = on.frame(DATA)
    for stage in (STAGE(), STAGE().setFoldBy(None)):
        assert_scored(on, Pipeline(stages=[stage]).fit(frame).transform(frame))
    with pytest.raises(ValueError, match="foldBy='id'"):
        Pipeline(stages=[stage, Learner()]).fit(frame)


def test_nested_pipelines(on):
    inner, outer, frame = Learner(), Learner(), on.frame(DATA)
    before = SQLTransformer(statement="SELECT *, 1 AS one FROM __THIS__")
    model = Pipeline(stages=[Pipeline(stages=[before, Pipeline(stages=[STAGE()]), inner]), outer]).fit(frame)
    assert_trained(on, inner.frames[0])
    assert_trained(on, outer.frames[0])
    assert_scored(on, model.transform(frame))


def test_a_fitted_model_looks_up_within_a_later_fit(on):
    learner, other = Learner(), samples.table(1, rows=30)
    pipeline, frame = Pipeline(stages=[STAGE()]), on.frame(DATA)
    pipeline.setStages([pipeline.fit(frame), learner]).fit(on.frame(other))
    assert_scored(on, learner.frames[0], data=other)


def test_an_estimator_that_validates_within_a_pipeline_gets_lookups(on):
    class Validating(Learner):
        def _fit(self, dataset):
            return super()._fit(Pipeline(stages=[STAGE()]).fit(dataset).transform(dataset))

    learner = Validating()
    Pipeline(stages=[learner]).fit(on.frame(DATA))
    assert_scored(on, learner.frames[0])


def test_cross_validation(on):
    data = DATA.append_column("half", [np.arange(len(DATA), dtype=np.int32) % 2])
    stage, learner, judge = STAGE().setSmoothing(99), Learner(), Judge()
    grid = ParamGridBuilder().addGrid(stage.smoothing, [CORE.smoothing]).build()
    pipeline = Pipeline(stages=[stage, learner])
    validator = CrossValidator(estimator=pipeline, estimatorParamMaps=grid, evaluator=judge, numFolds=2)
    # With a column of folds, PySpark 3.5 checks it in a Python function.
    validator._kFold = lambda frame: [(frame.where("half = 1"), frame.where("half = 0"))] * 2
    model = validator.fit(on.frame(data))
    train, test = data[1::2], data[::2]
    assert_trained(on, learner.frames[0], data=train)
    assert_scored(on, judge.frames[0], fitted=train, data=test)
    assert_trained(on, learner.frames[-1])
    assert_scored(on, model.transform(on.frame(DATA)))


def test_a_pipeline_fits_once_and_keeps_no_frame_alive(on, monkeypatch):
    monkeypatch.setattr(heap, "is_ample", lambda *_: True)  # which decides on two jobs
    frame, learner = on.frame(DATA), Learner()
    with work_done(on) as alone:
        STAGE().fit_transform(frame)
    with work_done(on) as within:
        Pipeline(stages=[STAGE(), learner]).fit(frame)
    assert within.runs == alone.runs
    model, watched = Pipeline(stages=[STAGE()]).fit(frame), weakref.ref(frame)
    del frame, learner
    gc.collect()
    assert watched() is None
    assert_scored(on, pickle.loads(pickle.dumps(model)).transform(on.frame(DATA)))


def test_outside_a_pipeline(on):
    model, train = STAGE().fit_transform(on.frame(DATA))
    assert_trained(on, train)
    assert_scored(on, model.transform(on.frame(DATA)))
    assert_scored(on, STAGE().fit(on.frame(DATA)).transform(on.frame(DATA)))
    assert_close(on.score(model.encoder, DATA), oracle.scoring_values(CORE, DATA, DATA))


def test_output_names(on):
    data = DATA.append_column("CITY_te", DATA["t"])
    model, train = STAGE().setOutputCols(["a.b", "c"]).fit_transform(on.frame(data))
    assert train.columns == [*data.column_names, "a.b", "c"]
    assert_close(
        on.collect(train)[["CITY_te", "a.b", "c"]].to_numpy(float).T, [DATA["t"], *oracle.training_values(CORE, DATA)]
    )
    assert model.setOutputCols(["d", "e"]).transform(train).columns[-3:] == ["c", "d", "e"]
    for names, message in ((["c", "d"], "'c' clashes"), (["d"], "1 names, but there are 2 outputs")):
        with pytest.raises(ValueError, match=message):
            model.setOutputCols(names).transform(train)
    with pytest.raises(ValueError, match="different smoothing"):
        model.transform(train, {model.smoothing: 1.0})


def test_trees_take_the_outputs_as_continuous_and_other_columns_keep_their_metadata(spark_engine):
    data = {"k": list("abcd") * 10, "answer": ["yes", "no", "yes", "no"] * 10, "t": np.arange(40)[::-1]}
    indexer = StringIndexer(inputCols=["k", "answer"], outputCols=["index", "label"])
    assembler, learner = VectorAssembler(inputCols=["index_te"], outputCol="features"), Learner()
    stages = [indexer, CatBoostEncoder(inputCols=["index"], orderCol="t"), assembler, learner]
    model = Pipeline(stages=[*stages, DecisionTreeClassifier(maxBins=3)]).fit(spark_engine.frame(data))
    scored = model.transform(spark_engine.frame(data))
    for frame in (learner.frames[0], scored):
        assert list(frame.schema["features"].metadata["ml_attr"]["attrs"]) == ["numeric"]
        assert frame.schema["label"].metadata["ml_attr"]["vals"] == ["no", "yes"]
    assert scored.where("prediction != label").count() == 0


@pytest.mark.parametrize("pair", PAIRS)
def test_save_and_load_within_a_pipeline(on, tmp_path, pair):
    (stage, core), learner, frame = PAIRS[pair], Learner(), on.frame(DATA)
    Pipeline(stages=[stage()]).save(str(tmp_path / "pipeline"))
    loaded = Pipeline.load(str(tmp_path / "pipeline"))
    fitted = Pipeline(stages=[loaded, learner]).fit(frame).stages[0]
    assert_trained(on, learner.frames[0], core)
    fitted.save(str(tmp_path / "model"))
    assert_scored(on, PipelineModel.load(str(tmp_path / "model")).transform(frame), core)


def test_weights_classes_outputs_parents_and_bins(on, tmp_path):
    keys = ["city", ("city", samples.AGE)]
    given = {"outputs": ["mean", "count"], "parents": {keys[1]: "city"}}
    names = [f"f{at}" for at in range(8)]
    stage = TargetEncoder(
        inputCols=keys,
        outputCols=names,
        labelCol="kind",
        foldBy="user",
        weightCol="w",
        targetType="multiclass",
        **given,
    )
    core = distenc.TargetEncoder(keys, "kind", fold_by="user", weight="w", target_type="multiclass", **given)
    stage.save(str(tmp_path / "stage"))
    model, trained = TargetEncoder.load(str(tmp_path / "stage")).fit_transform(on.frame(DATA))
    assert_close(on.collect(trained)[names].to_numpy(float).T, oracle.training_values(core, DATA))
    assert model.getParents() == stage.getParents()


def test_late_labels(on, tmp_path):
    rows = {"k": ["a"] * 3, "label": [1, 0, 0], "t": [dt.date(2024, 1, day) for day in (1, 2, 3)]}
    CatBoostEncoder(inputCols=["k"], orderCol="t", labelDelay=dt.timedelta(1), prior=0).save(str(tmp_path / "stage"))
    model, trained = CatBoostEncoder.load(str(tmp_path / "stage")).fit_transform(on.frame(rows))
    assert (model.getLabelDelay(), on.collect(trained)["k_te"].tolist()) == ("1d", [0, 0, 0.5])


def test_overwriting_and_large_keys(on, tmp_path):
    path = str(tmp_path / "model")
    STAGE().save(path)
    with pytest.raises(ValueError, match="holds a TargetEncoder,"):
        CatBoostEncoder.load(path)
    with distenc.set_options(broadcast_rows=8, work_dir=tmp_path / "work"):
        STAGE().fit(on.frame(DATA)).write().overwrite().save(path)
        model = TargetEncoderModel.load(path)
        assert not model.encoder._models.is_in_memory
        assert_scored(on, model.transform(on.frame(DATA)))
    with pytest.raises(ValueError, match="holds a TargetEncoderModel"):
        CatBoostEncoderModel.load(path)


def test_counts_and_a_schedule_in_a_saved_pipeline(on, tmp_path):
    """`VectorAssembler` would refuse the nulls of the prior "visible"."""
    prior, timing = distenc.Visible(0.5), {"refresh": 4, "half_life": [None, 3]}
    cores = [
        distenc.CountEncoder(["shop"]),
        distenc.CountEncoder(["city"], order_by="t", **timing),
        distenc.CatBoostEncoder(["city"], "y", order_by="t", prior=prior, **timing),
    ]
    shared = {"inputCols": ["city"], "orderCol": "t", "refresh": 4, "halfLife": [None, 3]}
    stages = [
        CountEncoder(inputCols=["shop"]),
        CountEncoder(**shared),
        CatBoostEncoder(labelCol="y", prior=prior, **shared),
    ]
    assembler = VectorAssembler(inputCols=[name for core in cores for name in core.output_columns], outputCol="vector")
    learner = Learner()
    fitted = Pipeline(stages=[*stages, assembler, learner]).fit(on.frame(DATA))
    PipelineModel(fitted.stages[:-1]).save(str(tmp_path / "saved"))
    scored = PipelineModel.load(str(tmp_path / "saved")).transform(on.frame(DATA))
    for core in cores:
        assert_trained(on, learner.frames[0], core)
        assert_close(on.values(core, scored), oracle.scoring_values(core, DATA, DATA))


@pytest.mark.smoke
def test_a_saved_stage_of_the_first_format_opens(on):
    """It was fitted on k = a a a b and label = 1 0 1 0."""
    model = CatBoostEncoderModel.load(str(Path(__file__).parents[1] / "storage" / "samples" / "spark-ml-1"))
    assert (model.getOrderCol(), model.getInputCols()) == (distenc.Shuffled("row"), ["k"])
    assert_close(on.collect(model.transform(on.frame({"k": ["a", "b"]})))["out"].astype(float), [0.625, 0.25])


@pytest.mark.parametrize("class_", [CatBoostEncoder, TargetEncoder, CountEncoder])
def test_params(class_):
    stage, signature = class_(), inspect.signature(class_.__init__).parameters
    assert {param.name for param in stage.params} == set(signature) - {"self"}
    for name in (param.name for param in stage.params):
        get, set_ = (getattr(stage, verb + name[0].upper() + name[1:]) for verb in ("get", "set"))
        assert get() == signature[name].default
        assert set_("other") is stage
        assert get() == "other"
    with pytest.raises(ValueError, match="inputCols is not set"):
        class_().fit(None)
    with pytest.raises(ValueError, match=r"^inputCols is empty"):
        class_(inputCols=[]).fit(None)


def test_an_error_names_the_param():
    with pytest.raises(ValueError, match=r"^minCount must be at least 0"):
        CatBoostEncoder(inputCols=["k"], minCount=-1).fit(None)


def test_a_stage_tells_its_outputs_to_an_assembler(spark):
    frame = spark.sql("SELECT id AS t, id % 2 AS k, id / 9 AS x, id % 3 AS label FROM range(12)")
    keys = ["k", ("k", distenc.Binned("x", quantiles=2))]
    stage = CatBoostEncoder(inputCols=keys, orderCol="t", outputs=["mean", "share"], smoothing={keys[1]: 4})
    assembler = VectorAssembler(inputCols=stage.getOutputNames(), outputCol="features")
    model = Pipeline(stages=[stage, assembler]).fit(frame)
    assert model.transform(frame).columns[4:] == [*model.stages[0].getOutputNames(), "features"]
    assert list(model.stages[0].encoder.smoothing_.values()) == [1, 4]
    assert stage.setOutputCols(list("abcd")).getOutputNames() == list("abcd")


@pytest.mark.smoke
def test_a_fitted_model_does_not_feed_a_learner_its_own_rows(on):
    frame = on.frame(DATA)
    model = STAGE().fit(frame)
    before = SQLTransformer(statement="SELECT * FROM __THIS__")
    fitted_in_pipeline = Pipeline(stages=[before, STAGE()]).fit(frame)
    for stages in ([model], [before, model], [STAGE().fit_transform(frame)[0]], [fitted_in_pipeline]):
        with pytest.raises(ValueError, match="Put the estimator in the pipeline"):
            Pipeline(stages=[*stages, Learner()]).fit(frame)

    learner, other = Learner(), samples.table(1, rows=30)
    pipeline_model = Pipeline(stages=[model, learner]).fit(on.frame(other))
    assert_close(on.values(CORE, learner.frames[0]), oracle.scoring_values(CORE, DATA, other))
    assert_close(on.values(CORE, pipeline_model.transform(frame)), oracle.scoring_values(CORE, DATA, DATA))


def test_a_row_that_sees_no_label_gets_a_constant(on, tmp_path):
    frame = on.frame({"k": ["a"] * 3, "label": [9.0, 7.0, 3.0], "t": [0, 1, 2]})
    model, train = CatBoostEncoder(inputCols=["k"], orderCol="t", refresh=1).fit_transform(frame)
    assert on.collect(train)["k_te"].tolist() == [0.5, 9, 8]
    model.save(str(tmp_path / "model"))
    assert_close(
        on.values(model.encoder, CatBoostEncoderModel.load(str(tmp_path / "model")).transform(frame)), [19 / 3] * 3
    )


def test_a_saved_stage_keeps_an_order_that_was_declared_text(on, tmp_path):
    CatBoostEncoder(inputCols=["k"], orderCol=distenc.AsText("t")).save(str(tmp_path / "stage"))
    frame = on.frame({"k": ["a"] * 2, "label": [0, 1], "t": ["r2", "r1"]})
    _, train = CatBoostEncoder.load(str(tmp_path / "stage")).fit_transform(frame)
    assert on.collect(train)["k_te"].tolist() == [0.75, 0.5]


def test_a_feature_set_is_one_stage(on, tmp_path):
    history = distenc.spark.HistoryEncoder(inputCols=KEYS, valueCols="age", orderCol="t", outputs=["ratio", "since"])
    labels = distenc.CatBoostEncoder(KEYS, "y", order_by="t", half_life=[None, 3], smoothing={KEYS[1]: 2})
    distenc.spark.FeatureSet(encoders=[labels, history]).save(str(tmp_path / "stage"))
    stage, learner = distenc.spark.FeatureSet.load(str(tmp_path / "stage")), Learner()
    core = distenc.FeatureSet([labels, stage.getEncoders()[1]])
    labels.smoothing, labels.prior = 1.0, distenc.Visible(0.5)
    stage.setEncoders([labels, history])
    model = Pipeline(stages=[stage, learner]).fit(on.frame(DATA)).stages[0]
    assert stage.getOutputNames() == core.output_columns
    assert_close(on.values(core, learner.frames[0]), feature_sets.training_values(core, DATA))
    model.save(str(tmp_path / "model"))
    loaded = pickle.loads(pickle.dumps(distenc.spark.FeatureSetModel.load(str(tmp_path / "model"))))
    assert_close(on.values(core, loaded.transform(on.frame(DATA))), feature_sets.scoring_values(core, DATA, DATA))
    with pytest.raises(ValueError, match="takes no outputCols"):
        stage.setEncoders([history.setOutputCols(list("abcd"))])
