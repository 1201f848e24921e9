import pytest

import distenc
from tests.support.commands import Commands


@pytest.fixture
def cli(tmp_path, monkeypatch, capsys):
    """Runs commands in a folder of their own, on pandas."""
    monkeypatch.chdir(tmp_path)
    return Commands(capsys)


@pytest.fixture(params=["pandas", "dask", "spark"])
def each_cli(request, cli, tmp_path_factory):
    """The same on each engine. Spark's commands find the tests' session, which counts as a cluster if it is Connect."""
    if request.param == "spark":
        request.getfixturevalue("spark")
    cli.engine = request.param
    with distenc.set_options(work_dir=tmp_path_factory.mktemp("work") if request.config.option.connect else None):
        yield cli
