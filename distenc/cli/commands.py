"""The commands and their help."""

from __future__ import annotations

from typing import Any

import click

from distenc.cli import config, flags
from distenc.version import __version__


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 120})
@click.version_option(__version__, prog_name="distenc")
def distenc() -> None:
    """Leak-free target encoding of files and tables, on pandas, Dask or Spark.

    \b
    Examples:
      distenc fit history/ --model model --columns user,site,user+site --target click --order-by time --output train/
      distenc transform new.csv --model model --output scored.csv
      distenc update day.parquet --model model --batch-id 2025-03-01
    """


@distenc.command()
@flags.applied(
    *flags.JOB,
    *flags.encoder(is_fitting=True),
    flags.output(),
    flags.MAX_GAP,
    flags.KEEP_VERSIONS,
    *flags.RUNNING,
    *flags.SHARED,
)
def fit(**values: Any) -> None:
    """Fit a model. With --output, also write the rows with their training values.

    \b
    Examples:
      distenc fit history/ --model model --columns user,user+site --target click --order-by time --output train/
      distenc fit sales.csv --model model --columns shop --target price --encoder target --fold-by id
      distenc fit --config job.toml --engine spark
    """
    _run("fit", values)


@distenc.command()
@flags.applied(
    *flags.JOB,
    flags.output(required=True),
    flags.MODEL_VERSION,
    flags.MAX_UNSEEN,
    *flags.encoder(is_fitting=False),
    *flags.RUNNING,
    *flags.SHARED,
)
def transform(**values: Any) -> None:
    """Score new rows by lookup. For training rows, which would see their own labels, use fit --output.

    \b
    Examples:
      distenc transform new.csv --model model --output scored.csv
      distenc transform s3://lake/new --model s3://lake/model --output s3://lake/scored --max-unseen 0.2
    """
    _run("transform", values)


@distenc.command()
@flags.applied(
    *flags.JOB,
    *flags.UPDATING,
    flags.output(),
    flags.KEEP_VERSIONS,
    flags.MAX_UNSEEN,
    *flags.encoder(is_fitting=False),
    *flags.RUNNING,
    *flags.SHARED,
)
def update(**values: Any) -> None:
    """Add a batch to a model. With --output, also write its training values.

    A scheduler may always retry: a batch that the model holds changes nothing, and a missing output is written.

    \b
    Examples:
      distenc update events/day=2025-03-01 --model model --batch-id 2025-03-01 --output train/day=2025-03-01
      distenc update fixed/day=2025-03-01 --model model --batch-id 2025-03-01 --replace
      distenc update logs.events --engine spark --where "day = '2025-03-01'" --model model --batch-id 2025-03-01
    """
    _run("update", values)


@distenc.command()
@flags.applied(*flags.TUNING, *flags.encoder(is_fitting=True), *flags.RUNNING, *flags.SHARED)
def tune(tuned_config: str, learner: str | None, beside: list[str] | None, **values: Any) -> None:
    """Choose each key's half-life and smoothing by a backtest, and write them as a config for fit.

    \b
    Examples:
      distenc tune history/ --columns user,site --target click --order-by time --refresh 1d --output tuned.toml
      distenc tune --config job.toml --learner lightgbm.LGBMClassifier --beside hour --output tuned.toml
    """
    from distenc.cli import settings, tuning

    written = click.get_current_context().meta.get(config.SETTINGS, {})
    click.echo(tuning.run(settings.Settings.of(values), tuned_config, learner, beside or [], written))


@distenc.command()
@flags.applied(
    click.argument("model", metavar="DIR"),
    click.option("--before-batch", required=True, metavar="ID", help="This batch and all later ones are taken out."),
    *flags.SHARED,
)
def rollback(model: str, before_batch: str) -> None:
    """Return a model to its state before a batch.

    To correct a single batch, update --replace is quicker.

    \b
    Example:
      distenc rollback model --before-batch 2025-03-01
    """
    from distenc.cli import jobs

    click.echo(jobs.roll_back(model, before_batch))


@distenc.command()
@flags.applied(
    click.argument("model", metavar="DIR"),
    click.option("--column", required=True, metavar="NAME", help="A column of the keys."),
    flags.VALUES,
    click.option("--values-file", metavar="FILE", help="A value on each line, or CSV that has this column."),
    *flags.SHARED,
)
def forget(model: str, column: str, values: list[str] | None, values_file: str | None) -> None:
    """Delete some values from every version and batch that a model's folder keeps.

    Their labels remain in the prior and in other keys' sums. Outputs stay as they are.

    \b
    Example:
      distenc forget model --column user --values u17,u204
    """
    from distenc.cli import forgetting

    click.echo(forgetting.forget(model, column, values or [], values_file))


@distenc.command()
@flags.applied(
    click.argument("model", metavar="DIR"),
    click.argument("url", envvar="DISTENC_LIVE_URL"),
    click.option("--name", default="default", show_default=True, help="Tells this model from others in the store."),
    flags.MODEL_VERSION,
    *flags.SHARED,
)
def publish(model: str, url: str, name: str, model_version: int | None) -> None:
    """Write a model to SQLite or Redis, from where distenc.Live serves it.

    Readers switch to all of it at once, so a scheduler may always retry. To keep a password off the command line, give
    the URL as the variable DISTENC_LIVE_URL.

    \b
    Examples:
      distenc publish model sqlite:///live.db
      distenc publish s3://lake/model redis://localhost:6379/0 --name clicks
    """
    from distenc.cli import jobs

    click.echo(jobs.publish(model, model_version, url, name))


@distenc.command()
@flags.applied(
    click.argument("model", metavar="DIR|OUT"),
    flags.MODEL_VERSION,
    click.option("--json", is_flag=True, help="Print JSON, with every batch and file."),
    *flags.SHARED,
)
def inspect(model: str, model_version: int | None, json: bool) -> None:
    """Show a model's settings, keys, batches and versions, or what an output was made from.

    \b
    Examples:
      distenc inspect model --json
      distenc inspect train/day=2025-03-01
    """
    from distenc.cli import inspection

    click.echo(inspection.described(model, model_version, as_json=json))


@distenc.command("warm-up")
@flags.applied(*flags.SHARED)
def warm_up() -> None:
    """Compile distenc's loops into their cache, so that no job has to.

    Run it once after installing, as the user and on the kind of processor that will run the jobs.

    \b
    Example:
      distenc warm-up
    """
    from distenc.cli import warm_up as jobs

    jobs.run()
    click.echo("The loops are compiled.")


def _run(command: str, values: dict[str, Any]) -> None:
    from distenc.cli import jobs, settings

    click.echo(jobs.run(command, settings.Settings.of(values)))
