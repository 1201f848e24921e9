import pytest

from tests.cli.commands import Commands


@pytest.fixture
def cli(tmp_path, monkeypatch, capsys):
    """Runs commands in a folder of their own, on pandas."""
    monkeypatch.chdir(tmp_path)
    return Commands(capsys)


@pytest.fixture(params=["pandas", "dask", pytest.param("spark", marks=pytest.mark.spark)])
def each_cli(request, cli):
    """The same on each engine. Spark's commands find the tests' session."""
    if request.param == "spark":
        request.getfixturevalue("spark")
    cli.engine = request.param
    return cli
