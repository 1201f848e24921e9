"""The commands and their help."""

from __future__ import annotations

from typing import Any

import click

from distenc.cli import flags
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
    *flags.JOB, *flags.encoder(is_fitting=True), flags.output(), flags.KEEP_VERSIONS, *flags.RUNNING, *flags.SHARED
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
    """Score new rows by lookup. On training rows, this would leak their labels.

    \b
    Examples:
      distenc transform new.csv --model model --output scored.csv
      distenc transform s3://lake/new --model s3://lake/model --output s3://lake/scored --max-unseen 0.2
    """
    _run("transform", values)


@distenc.command()
@flags.applied(
    *flags.JOB,
    click.option("--batch-id", required=True, metavar="ID", help="Names the batch, so that it counts only once."),
    click.option(
        "--until", metavar="TIME", help="With --refresh: move the clock on to this time, also if INPUT has no rows."
    ),
    flags.output(),
    flags.KEEP_VERSIONS,
    flags.MAX_UNSEEN,
    *flags.encoder(is_fitting=False),
    *flags.RUNNING,
    *flags.SHARED,
)
def update(**values: Any) -> None:
    """Add a batch to a model. With --output, also write its training values.

    A batch that the model holds already changes nothing, so a scheduler may always retry.

    \b
    Examples:
      distenc update events/day=2025-03-01 --model model --batch-id 2025-03-01 --output train/day=2025-03-01
      distenc update logs.events --engine spark --where "day = '2025-03-01'" --model model --batch-id 2025-03-01
    """
    _run("update", values)


@distenc.command()
@flags.applied(
    click.argument("model", metavar="DIR"),
    click.option("--before-batch", required=True, metavar="ID", help="This batch and all later ones are taken out."),
    *flags.SHARED,
)
def rollback(model: str, before_batch: str) -> None:
    """Return a model to its state before a batch.

    To correct a day's labels, roll back, then run update again for that day and each later one.

    \b
    Example:
      distenc rollback model --before-batch 2025-03-01
    """
    from distenc.cli import versions

    click.echo(versions.roll_back(model, before_batch))


@distenc.command()
@flags.applied(
    click.argument("model", metavar="DIR"),
    flags.MODEL_VERSION,
    click.option("--json", is_flag=True, help="Print JSON, with every batch."),
    *flags.SHARED,
)
def inspect(model: str, model_version: int | None, json: bool) -> None:
    """Show a model's settings, keys, batches and versions.

    \b
    Example:
      distenc inspect model --json
    """
    from distenc.cli import versions

    click.echo(versions.described(model, model_version, as_json=json))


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
