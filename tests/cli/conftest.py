import pytest

import distenc
from tests.support.commands import Commands


@pytest.fixture
def cli(tmp_path, monkeypatch, capsys):
    """Runs commands in a folder of their own, on pandas."""
    monkeypatch.chdir(tmp_path)
    return Commands(capsys)


@pytest.fixture(params=["pandas", "dask", "spark", "spark-arrow"])
def each_cli(request, cli, tmp_path_factory):
    """The same on each engine. Spark's commands find the tests' session, which counts as a cluster if it is Connect.

    With a plan, Spark uses its own reader and writer.
    """
    cli.engine, _, plan = request.param.partition("-")
    if cli.engine == "spark":
        request.getfixturevalue("spark")
    work_dir = tmp_path_factory.mktemp("work") if request.config.option.connect else None
    with distenc.set_options(work_dir=work_dir, spark_plan=plan or "auto"):
        yield cli
