"""The flags that commands share."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial, reduce
from typing import Any

import click

from distenc.cli import config

Flag = Callable[[Any], Any]


def _list_option(name: str, parse: Callable[[list[Any]], Any] = list, **settings: Any) -> Flag:
    """Given several times, it holds the items of all."""

    def joined(_: click.Context, __: click.Parameter, lists: Any) -> Any:
        return parse([item for items in lists for item in items]) if lists else None

    return click.option(name, type=config.Items(), multiple=True, callback=joined, **settings)


def key_of(item: Any) -> tuple[str, ...]:
    return tuple(map(str.strip, item.split("+")) if isinstance(item, str) else item)


def _keys(items: list[Any]) -> list[tuple[str, ...]]:
    return list(map(key_of, items))


def _pairs(items: Any) -> dict[str, str]:
    if unpaired := [item for item in items or () if "=" not in item]:
        raise click.BadParameter(f"write NAME=VALUE, not {unpaired[0]!r}.")
    pairs: dict[str, str] = {}
    for name, value in (item.split("=", 1) for item in items or ()):
        if pairs.setdefault(name, value) != value:
            raise click.BadParameter(f"{name!r} is given as both {pairs[name]!r} and {value!r}.")
    return pairs


def applied(*flags: Flag) -> Flag:
    return lambda function: reduce(lambda wrapped, flag: flag(wrapped), reversed(flags), function)


def _choice(*choices: str) -> click.Choice[str]:
    return click.Choice(choices, case_sensitive=False)


_pairs_option = partial(click.option, multiple=True, callback=lambda _, __, items: _pairs(items), metavar="NAME=VALUE")

JOB = (
    click.argument("input"),
    click.option("--model", required=True, metavar="DIR", help="The model's folder: a path or a URL."),
)
MODEL_VERSION = click.option("--model-version", type=int, help="Which version to read. By default the newest.")
KEEP_VERSIONS = click.option(
    "--keep-versions",
    type=click.IntRange(min=2),
    default=14,
    show_default=True,
    help="Older versions of the model are deleted. A rollback needs the one before its batch.",
)
MAX_UNSEEN = click.option(
    "--max-unseen",
    type=click.FloatRange(0, 1),
    metavar="SHARE",
    help="Fail, and publish nothing, if any key's categories are new in a larger share of the rows.",
)
SHARED = (
    click.option(
        "--config",
        metavar="FILE",
        is_eager=True,
        expose_value=False,
        callback=config.read,
        help="A TOML file of these settings. Flags take precedence.",
    ),
    click.option("--traceback", is_flag=True, expose_value=False, help="On an error, show all of it."),
)


def output(*, required: bool = False) -> Flag:
    return applied(
        click.option("--output", required=required, metavar="OUT", help="A folder, or a .csv or .parquet name."),
        click.option("--output-format", metavar="NAME", help="parquet, csv or, on Spark, another file format."),
        _list_option("--partition-by", help="Write a folder for each value of these columns."),
        click.option("--overwrite", is_flag=True, help="Replace an existing output and, under fit, an existing model."),
        click.option("--report", metavar="FILE", help="Write JSON: rows, time, categories, unseen and missing shares."),
    )


def encoder(*, fitting: bool) -> list[Flag]:
    """Other commands than `fit` take these too, from a shared config, and check them against the model."""
    flag = partial(click.option, hidden=not fitting)
    pairs = partial(_pairs_option, hidden=not fitting)
    names = partial(_list_option, hidden=not fitting)
    return [
        names("--columns", _keys, metavar="A,B,A+B", required=fitting, help="The keys. A+B is a cross."),
        flag("--crosses", type=click.IntRange(min=0), metavar="N", help="Add up to N crosses that carry signal."),
        pairs("--bins", metavar="NAME=EDGES", help="Make a key's column into ranges, as in age=18,65."),
        pairs("--parents", metavar="KEY=PARENT", help="A key's prior is its parent's value, as in city=region."),
        names("--target", required=fitting, help="Numbers, booleans, or text with two classes."),
        flag(
            "--target-type", multiple=True, metavar="[TARGET=]TYPE", help="multiclass gives an output for each class."
        ),
        flag("--classes", multiple=True, metavar="[TARGET=]A,B", help="All classes. By default those of the fit."),
        flag(
            "--positive", multiple=True, metavar="[TARGET=]CLASS", help="The class of a text target that counts as 1."
        ),
        flag("--weight", metavar="NAME", help="A column of weights."),
        names("--outputs", help="Any of mean, count, share, variance and woe.  [default: mean]"),
        flag("--encoder", type=_choice("catboost", "target"), help="Ordered values (the default), or out-of-fold."),
        names("--order-by", help="catboost: a row sees only rows that are earlier in these columns."),
        flag("--label-delay", metavar="TIME", help="catboost: a label is known so long after its row, as in 7d."),
        flag("--label-time", metavar="NAME", help="catboost: the column that says when each label is known."),
        flag("--half-life", metavar="TIME", help="catboost: a label's weight halves in this time, as in 30d."),
        names("--shuffle-by", help="catboost: a random order, from a hash of these columns."),
        flag("--folds", type=int, help="target: how many folds.  [default: 5]"),
        names("--fold-by", help="target: hash these columns into folds."),
        flag("--fold-column", metavar="NAME", help="target: the column that holds each row's fold."),
        flag("--seed", type=int, help="For --shuffle-by and the folds.  [default: 0]"),
        flag(
            "--smoothing", metavar="M", help="A number, auto, or sigmoid(MIDPOINT,WIDTH).  [default: 1; target: auto]"
        ),
        flag("--prior", metavar="P", help="A number, mean or visible.  [default: mean; target: visible]"),
        flag("--min-count", type=int, help="A rarer category gets the prior.  [default: 2; target: 1]"),
        flag("--unseen", type=_choice("prior", "null", "error"), help="What a new category gets.  [default: prior]"),
        flag(
            "--missing",
            type=_choice("category", "prior", "null", "error"),
            help="What a null key gets.  [default: category]",
        ),
        flag("--prefix", help="Put before every output's name."),
        flag("--dtype", type=_choice("float64", "float32"), help="The outputs' type.  [default: float64]"),
    ]


RUNNING = (
    click.option("--format", metavar="NAME", help="Of INPUT: parquet, csv or, on Spark, table or any data source."),
    _list_option(
        "--key-types",
        _pairs,
        metavar="A=TYPE,B=TYPE",
        help="CSV: text, int, float, bool, date or timestamp. Keys are otherwise text, or as in the model.",
    ),
    _list_option("--null-values", help="CSV: what stands for null, besides an empty field."),
    click.option("--delimiter", metavar="CHAR", help="CSV: the separator, or tab. By default as in the header."),
    click.option("--decimal", type=_choice(".", ","), default=".", help="CSV: the decimal mark.  [default: .]"),
    click.option("--date-format", metavar="FORMAT", help="CSV: how dates are written, such as %d/%m/%Y."),
    click.option("--encoding", default="utf-8", metavar="NAME", help="CSV: such as cp1252.  [default: utf-8]"),
    _list_option("--header", help="CSV: the names of all columns, for a file that has no header."),
    click.option("--engine", type=_choice("pandas", "dask", "spark"), help="[default: pandas]"),
    click.option(
        "--scheduler", metavar="ADDRESS", help="Dask: a running cluster. By default, threads in this process."
    ),
    click.option("--master", metavar="URL", help="Spark: the master. By default spark-submit's, or local[*]."),
    click.option("--remote", metavar="URL", help="Spark: a Connect server, such as sc://host."),
    _pairs_option("--spark-conf", help="Spark: a setting for a new session. May be repeated."),
    _pairs_option("--read-option", help="Spark: an option of the reader, such as versionAsOf=12. May be repeated."),
    click.option("--where", multiple=True, metavar="SQL", help="Spark: read only rows that meet all of these."),
    click.option(
        "--spark-plan", type=_choice("auto", "sql", "arrow"), help="Spark: for ordered values.  [default: auto]"
    ),
    click.option("--broadcast-rows", type=int, help="Categories that the driver may hold.  [default: 2000000]"),
    click.option("--work-dir", metavar="DIR", help="A folder that a cluster shares, for large keys and CSV input."),
    click.option("--quiet", is_flag=True, help="Show no progress."),
)
