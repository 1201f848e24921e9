"""Databricks' own client, and its runtime's releases of everything else, against a Connect server on loopback."""

import re
import sys
import venv
from pathlib import Path

import pytest

from tests.support.processes import ROOT, connect_server, copy_of_source, finish, processes

pytestmark = pytest.mark.cluster

HERE = Path(__file__).parent
WITH_SCIKIT_LEARN = """
from distenc.sklearn import CatBoostEncoder
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
make_pipeline(CatBoostEncoder(), Ridge()).fit([["a"], ["a"], ["b"]], [1, 0, 1]).predict([["a"]])
"""


def test_the_documented_commands_and_the_values_on_runtime_15_4(java, tmp_path):
    assert sys.version_info[:2] == (3, 11), "Runtime 15.4 and its client need Python 3.11"
    source = copy_of_source(tmp_path / "source")
    (tmp_path / "checkout").mkdir()
    (tmp_path / "checkout/tests").symlink_to(ROOT / "tests")  # without the distenc beside it
    venv.create(tmp_path / "venv", symlinks=True)
    python = tmp_path / "venv/bin/python"
    plain, for_scikit_learn = re.findall(r"^%pip install (.*)", (ROOT / "docs/jobs.md").read_text(), re.MULTILINE)

    with processes(tmp_path) as start:

        def pip(*arguments):
            return finish(start(sys.executable, "-m", "pip", "--python", python, *arguments))

        def changed_by(documented):
            before = set(pip("freeze").splitlines())
            pip("install", "--no-compile", *re.sub(r"/Volumes/\S+\.whl", str(source), documented).split())
            return {line.partition("==")[0] for line in before - set(pip("freeze").splitlines()) if "==" in line}

        address = connect_server(start, "sql.shuffle.partitions=2")
        pip("install", "--no-compile", "-r", HERE / "runtime.txt", "xxhash")
        assert changed_by(plain) == set()
        compiling = {"PYTHONDONTWRITEBYTECODE": "", "PYTHONPATH": str(tmp_path / "checkout")}
        finish(start(python, "-c", (HERE / "job.py").read_text(), address, **compiling))
        refused = start(python, "-c", WITH_SCIKIT_LEARN, **compiling)
        assert refused.wait(100) == 1
        assert "needs scikit-learn 1.6 or later" in refused.log.read_text()
        assert changed_by(for_scikit_learn) == {"scikit-learn"}
        finish(start(python, "-c", WITH_SCIKIT_LEARN, **compiling))
