"""The one list of parameters: every constructor, front and flag agrees with it, and every value gets through."""

import inspect
import json
from dataclasses import replace

import pandas as pd
import pytest

import distenc
import distenc.sklearn
import distenc.spark
from distenc import internal
from distenc.cli.commands import fit
from distenc.cli.encoder_flags import new_encoder
from distenc.cli.settings import Settings
from distenc.cli.wording import flag
from distenc.spec import parameters
from distenc.spec.parameters import PARAMETERS

SKLEARN = {
    "catboost": distenc.sklearn.CatBoostEncoder,
    "target": distenc.sklearn.TargetEncoder,
    "count": distenc.sklearn.CountEncoder,
}
SPARK = {
    "catboost": distenc.spark.CatBoostEncoder,
    "target": distenc.spark.TargetEncoder,
    "count": distenc.spark.CountEncoder,
    "history": distenc.spark.HistoryEncoder,
}

#: For each parameter, a value that is no default, and how the command line writes it.
EXAMPLES = {
    "columns": (["k", ("k", "j")], "k,k+j"),
    "target": ("y", "y"),
    "values": ("j", "j"),
    "order_by": ("t", "t"),
    "label_delay": (1, "1"),
    "label_time": ("known", "known"),
    "half_life": ([None, 2.5], "none,2.5"),
    "refresh": (4, "4"),
    "refresh_offset": (1, "1"),
    "folds": (3, "3"),
    "fold_by": ("groups", "groups"),
    "fold_column": ("fold", "fold"),
    "seed": (7, "7"),
    "smoothing": (distenc.Sigmoid(2, 1), "sigmoid(2,1)"),
    "prior": (distenc.Visible(0.25), "visible(0.25)"),
    "min_count": (3, "3"),
    "unseen": ("null", "null"),
    "missing": ("prior", "prior"),
    "weight": ("sample_weight", "sample_weight"),
    "outputs": (["count", "share"], "count,share"),
    "parents": ({("k", "j"): "k"}, "k+j=k"),
    "target_type": ("multiclass", "multiclass"),
    "positive": ("no", "no"),
    "classes": (["yes", "no"], "yes,no"),
    "prefix": ("p_", "p_"),
    "dtype": ("float32", "float32"),
}
ROWS = pd.DataFrame({"k": list("abab") * 3, "j": 1, "t": range(12), "known": range(12), "y": ["yes", "no", "no"] * 4})

each_parameter = pytest.mark.parametrize(
    ("kind", "name"), [(kind, parameter.name) for kind in SKLEARN for parameter in parameters.of_encoder(kind)]
)


def names_for(kind, name):
    """The parameter, and those that it needs."""
    needed = ["columns", "target", "order_by", *(["refresh"] if name == "refresh_offset" else []), name]
    return [one for one in needed if kind in PARAMETERS[one].defaults]


def expected_recipe(kind, name):
    return internal.recipe_of(internal.CLASSES[kind](**{one: EXAMPLES[one][0] for one in names_for(kind, name)}))


def expected_in_a_front(kind, name):
    """A front's default prior gives no null, which its next stage would refuse."""
    recipe = expected_recipe(kind, name)
    return replace(recipe, prior=distenc.Visible(0.5)) if kind == "catboost" and recipe.timing else recipe


def defaults_of(function):
    return {name: one.default for name, one in inspect.signature(function).parameters.items() if name != "self"}


def test_each_parameter_has_an_example():
    assert list(EXAMPLES) == list(PARAMETERS)


@pytest.mark.parametrize("kind", parameters.ENCODERS)
def test_a_constructor_has_the_listed_parameters_and_documents_them(kind):
    class_ = internal.CLASSES[kind]
    assert list(defaults_of(class_).items()) == [(one.name, one.defaults[kind]) for one in parameters.of_encoder(kind)]
    documented = class_.__doc__.split("Parameters")[1].split("Examples")[0].replace(",", " ").split()
    assert set(defaults_of(class_)) <= set(documented)


@pytest.mark.parametrize("kind", SPARK)
def test_a_spark_stage_has_the_listed_params(kind):
    listed = {one.spark_name: one.defaults[kind] for one in parameters.of_encoder(kind) if one.spark_name}
    unset = {name: None for name, default in listed.items() if default is parameters.REQUIRED} | {"outputCols": None}
    expected = listed | unset | ({"labelCol": "label"} if "labelCol" in listed else {})
    assert defaults_of(SPARK[kind].__init__) == expected
    assert {param.name: SPARK[kind]()._value_of(param.name) for param in SPARK[kind]().params} == expected


@pytest.mark.parametrize("kind", SKLEARN)
def test_a_transformer_has_the_listed_parameters(kind):
    listed = parameters.of_encoder(kind)
    constructor = defaults_of(SKLEARN[kind])
    arguments = constructor.keys() | defaults_of(SKLEARN[kind].fit_transform).keys()
    assert arguments - {"X", "y", "remainder"} == {one.sklearn_name for one in listed} - {None, "y"}
    for one in listed:
        if one.name in constructor and one.name != "columns":
            assert constructor[one.name] == one.defaults[kind]


@each_parameter
def test_a_value_gets_through_the_command_line(kind, name):
    typed = {flag(one): EXAMPLES[one][1] for one in names_for(kind, name)} | {"--encoder": kind, "--model": "m"}
    context = fit.make_context("fit", ["rows.csv", *(word for pair in typed.items() for word in pair)])
    assert internal.recipe_of(new_encoder(Settings.of(context.params).encoder_flags)) == expected_recipe(kind, name)


@each_parameter
def test_a_value_gets_through_a_spark_stage(kind, name):
    if PARAMETERS[name].spark_name is None:
        assert name == "prefix"  # outputCols takes its place
        return
    stage = SPARK[kind]()
    for one in names_for(kind, name):
        spark_name = PARAMETERS[one].spark_name
        getattr(stage, f"set{spark_name[0].upper()}{spark_name[1:]}")(EXAMPLES[one][0])
        json.dumps(stage.getOrDefault(spark_name))  # as a save does
    assert internal.recipe_of(stage._new_encoder()) == expected_in_a_front(kind, name)


@each_parameter
def test_a_value_gets_through_a_transformer(kind, name):
    if PARAMETERS[name].sklearn_name is None:
        assert name == "prefix"  # the result is an array
        return
    halves = [(range(6), range(6, 12)), (range(6, 12), range(6))]
    by_other_means = {"target": ROWS["y"], "weight": [1] * 12, "fold_by": ROWS["t"], "fold_column": halves}
    values = {PARAMETERS[one].sklearn_name: by_other_means.get(one, EXAMPLES[one][0]) for one in names_for(kind, name)}
    for_fit = {one: values.pop(one) for one in ("y", "sample_weight", "groups") if one in values}
    transformer = SKLEARN[kind](**values)
    transformer.fit_transform(ROWS.drop(columns="y"), **for_fit)
    assert internal.recipe_of(transformer.encoder_) == expected_in_a_front(kind, name)


@each_parameter
def test_a_value_lasts_through_a_save(kind, name, tmp_path):
    rows = ROWS.assign(sample_weight=1, groups=ROWS["t"], fold=ROWS["t"] % 2)
    internal.CLASSES[kind](**expected_recipe(kind, name).parameters).fit(rows).save(tmp_path)
    assert internal.recipe_of(distenc.load(tmp_path)) == expected_recipe(kind, name)
