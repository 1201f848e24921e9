"""The flags that commands share."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial, reduce
from typing import Any

import click

from distenc.cli import config
from distenc.cli.wording import flag
from distenc.spec.parameters import PARAMETERS, REQUIRED, Form, Parameter

#: A decorator that adds options to a command.
Flag = Callable[[Any], Any]

#: The kinds of encoder that a job can fit. The first is the default.
_ENCODERS = ("catboost", "target", "count", "history")
#: The help of the flags that mean more than their parameters do.
_HELP = {
    "columns": "The keys. A+B is a cross.",
    "seed": "Of the hash behind --shuffle-by and --fold-by.  [default: 0]",
}


def _list_option(name: str, parse: Callable[[list[Any]], Any] = list, **settings: Any) -> Flag:
    """An option that takes a list. Given several times, it holds the items of all, and `parse` gets those."""

    def joined(_: click.Context, __: click.Parameter, lists: Any) -> Any:
        return parse([item for items in lists for item in items]) if lists else None

    return click.option(name, type=config.Items(), multiple=True, callback=joined, **settings)


def key_of(item: Any) -> tuple[str, ...]:
    """The names in a key that is typed as A+B, or that a config gives as a list."""
    return tuple(map(str.strip, item.split("+")) if isinstance(item, str) else item)


def _keys(items: list[Any]) -> list[tuple[str, ...]]:
    return list(map(key_of, items))


def _pairs(items: Any) -> dict[str, str]:
    """A dict of items that are typed as NAME=VALUE."""
    if unpaired := [item for item in items or () if "=" not in item]:
        raise click.BadParameter(f"write NAME=VALUE, not {unpaired[0]!r}.")
    pairs: dict[str, str] = {}
    for name, value in (item.split("=", 1) for item in items or ()):
        if pairs.setdefault(name, value) != value:
            raise click.BadParameter(f"{name!r} is given as both {pairs[name]!r} and {value!r}.")
    return pairs


def applied(*flags: Flag) -> Flag:
    """Several flags as one, in the sequence in which the help shows them."""
    return lambda function: reduce(lambda wrapped, decorate: decorate(wrapped), reversed(flags), function)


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
    help="Keep this number of versions of the model whole.  [default: 14, of which the last 3 are whole]",
)
MAX_GAP = click.option(
    "--max-gap",
    metavar="DURATION",
    help="A time without rows up to this, such as 3d, is real. An update fails if the clock would cross a longer one.",
)
UPDATING = (
    click.option("--batch-id", required=True, metavar="ID", help="Names the batch, so that it counts only once."),
    click.option("--replace", is_flag=True, help="Correct a batch that the model holds, and write any output again."),
    click.option(
        "--until", metavar="TIME", help="With --refresh: move the clock on to this time, also if INPUT has no rows."
    ),
    click.option(
        "--late-rows",
        type=_choice("error", "count"),
        default="error",
        show_default=True,
        help="With --output, for rows behind the clock: fail, or count their labels and give them null outputs.",
    ),
    click.option("--allow-empty", is_flag=True, help="Take a batch without rows. Otherwise that needs --until."),
    MAX_GAP,
    click.option(
        "--prune-below",
        type=click.FloatRange(min=0),
        metavar="WEIGHT",
        help="After the batch, drop the categories whose weight has faded below this.",
    ),
    click.option(
        "--keep-batches",
        type=click.IntRange(min=0),
        default=90,
        show_default=True,
        help="Keep the statistics of at least this number of batches, for --replace and rollback.",
    ),
)
TUNING = (
    click.argument("input"),
    click.option("--output", "tuned_config", required=True, metavar="FILE", help="The TOML file to write, for fit."),
    click.option("--overwrite", is_flag=True, help="Replace that file if it exists."),
    click.option("--learner", metavar="CLASS", help="It chooses among the finalists, as in lightgbm.LGBMRegressor."),
    _list_option("--beside", help="The columns that the learner gets besides the encodings."),
)
VALUES = _list_option("--values", help="The values to forget.")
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
        click.option("--output-format", metavar="NAME", help="parquet, csv, delta or, on Spark, another format."),
        _list_option("--partition-by", help="Write a folder for each value of these columns."),
        click.option("--overwrite", is_flag=True, help="Replace an existing output and, under fit, an existing model."),
        click.option("--report", metavar="FILE", help="Write JSON: rows, time, categories, unseen and missing shares."),
    )


def encoder(*, is_fitting: bool) -> list[Flag]:
    """The flags that describe an encoder, and the hidden one that takes a config's ``[[encoders]]``.

    Commands that have a model hide them all. They take them from a shared config, and check them against that.
    """
    tables = click.option("--encoders", multiple=True, type=click.UNPROCESSED, hidden=True, callback=_each_encoder)
    return [*_of_one_encoder(is_fitting), tables]


def _each_encoder(_: click.Context, __: click.Parameter, tables: Any) -> list[dict[str, Any]] | None:
    """The flags that each of a config's ``[[encoders]]`` gives, parsed as if they were typed."""
    command = click.command("encoders")(applied(*_of_one_encoder(True))(lambda **_: None))
    listed = []
    for table in tables:
        if not isinstance(table, dict):
            raise click.UsageError("Several encoders are listed in a --config file, each under the line [[encoders]].")
        defaults = config.as_defaults(table, command.params, "[[encoders]]")
        listed.append(given(command.make_context("encoders", [], default_map=defaults).params))
    return listed or None


def given(values: dict[str, Any]) -> dict[str, Any]:
    """The flags that have a value."""
    return {name: value for name, value in values.items() if value not in (None, (), {})}


def _of_one_encoder(is_fitting: bool) -> list[Flag]:
    """The flags that describe one encoder. Each of a config's `[[encoders]]` takes the same as its settings."""
    hidden = not is_fitting
    listed = {name: _flag_of(parameter, is_fitting) for name, parameter in PARAMETERS.items()}
    return [
        listed.pop("columns"),
        listed.pop("target"),
        click.option(
            "--encoder",
            type=_choice(*_ENCODERS),
            hidden=hidden,
            help="Ordered values (the default), out-of-fold values, or without a --target, counts or a history.",
        ),
        listed.pop("order_by"),
        _list_option(
            "--shuffle-by",
            hidden=hidden,
            help="catboost, count, history: a random order, from a hash of these columns and --seed.",
        ),
        *listed.values(),
        _pairs_option(
            "--bins",
            metavar="NAME=EDGES",
            hidden=hidden,
            help="Make a key's column into ranges: age=18,65 or age=quantiles(10).",
        ),
        click.option(
            "--crosses",
            type=click.IntRange(min=0),
            metavar="N",
            hidden=hidden,
            help="Add up to N crosses that carry signal.",
        ),
    ]


def _flag_of(parameter: Parameter, is_fitting: bool) -> Flag:
    """A parameter's flag. It has no default, so that a job can tell whether it was given."""
    name = flag(parameter.name)
    settings: dict[str, Any] = {
        "help": _HELP.get(parameter.name) or _help_of(parameter),
        "metavar": parameter.metavar,
        "hidden": not is_fitting,
    }
    match parameter.form:
        case Form.KEYS:
            return _list_option(name, _keys, **settings)
        case Form.NAMES | Form.CHOICES | Form.DURATIONS:
            return _list_option(name, **settings)
        case Form.KEY_PAIRS:
            return _pairs_option(name, **settings)
        case Form.BY_KEY:
            return click.option(name, type=click.UNPROCESSED, **settings)
        case Form.BY_TARGET:
            return click.option(name, multiple=True, **settings)
        case Form.CHOICE:
            return click.option(name, type=_choice(*parameter.choices), **settings)
    return click.option(name, type=int if parameter.form is Form.INTEGER else str, **settings)


def _help_of(parameter: Parameter) -> str:
    """A parameter's help, with its defaults after it. If not all encoders with a target have it, those that do lead."""
    defaults = {kind: parameter.defaults[kind] for kind in _ENCODERS if kind in parameter.defaults}
    (_, first), *others = defaults.items()
    text = parameter.help
    if not {"catboost", "target"} <= set(defaults):
        text = f"{', '.join(defaults)}: {text[0].lower()}{text[1:]}"
    if first in (None, "", REQUIRED):
        return text
    differing = "".join(f"; {kind}: {default}" for kind, default in others if default not in (first, REQUIRED))
    return f"{text}  [default: {first}{differing}]"


RUNNING = (
    click.option("--format", metavar="NAME", help="Of INPUT: parquet, csv, delta or, on Spark, table or any source."),
    _list_option(
        "--key-types",
        _pairs,
        metavar="A=TYPE,B=TYPE",
        help="Read as text, int, float, bool, date or timestamp. Keys in CSV are else text, or as in the model.",
    ),
    _list_option("--null-values", help="CSV: what stands for null, besides an empty field."),
    click.option("--delimiter", metavar="CHAR", help="CSV: the separator, or tab. By default as in the header."),
    click.option("--decimal", type=_choice(".", ","), default=".", help="CSV: the decimal mark.  [default: .]"),
    click.option("--thousands", type=_choice(",", ".", "'", "space"), help="CSV: the mark for thousands, as in 1,040."),
    click.option("--date-format", metavar="FORMAT", help="CSV: how dates are written, such as %d/%m/%Y."),
    click.option("--time-zone", metavar="ZONE", help="Delta: the writer's, for partitions of timestamps without one."),
    click.option("--encoding", default="utf-8", metavar="NAME", help="CSV: such as cp1252.  [default: utf-8]"),
    _list_option("--header", help="CSV: the names of all columns, for a file that has no header."),
    click.option("--engine", type=_choice("pandas", "dask", "spark"), help="[default: pandas]"),
    click.option(
        "--scheduler", metavar="ADDRESS", help="Dask: a running cluster. By default, threads in this process."
    ),
    click.option("--master", metavar="URL", help="Spark: the master. By default spark-submit's, or local[*]."),
    click.option("--remote", metavar="URL", help="Spark: a Connect server, such as sc://host."),
    _pairs_option("--spark-conf", help="Spark: a setting for a new session. May be repeated."),
    _pairs_option("--read-option", help="versionAsOf=12 for a Delta table or, on Spark, any option of the reader."),
    click.option("--where", multiple=True, metavar="SQL", help="Spark: read only rows that meet all of these."),
    click.option(
        "--spark-plan", type=_choice("auto", "sql", "arrow"), help="Spark: for ordered values.  [default: auto]"
    ),
    click.option("--broadcast-rows", type=int, help="Categories that the driver may hold.  [default: 2000000]"),
    click.option("--work-dir", metavar="DIR", help="A folder that a cluster shares, for large keys and CSV input."),
    click.option("--quiet", is_flag=True, help="Show no progress."),
)
