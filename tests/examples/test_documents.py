"""The examples in the documents, and the demo."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
EXAMPLES = {
    path.name: examples
    for path in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
    if (examples := re.findall(r"```python\n(.*?)```", path.read_text(encoding="utf-8"), re.DOTALL))
}


@pytest.mark.parametrize("document", EXAMPLES)
def test_examples_run_and_print_what_they_say(document, spark, tmp_path, monkeypatch, capsys):
    """A document's examples share their names. A `print` is followed by a comment with its output."""
    monkeypatch.chdir(tmp_path)
    source = "\n".join(EXAMPLES[document])
    exec(source, {"spark": spark})
    assert capsys.readouterr().out.splitlines() == re.findall(r"print\(.*\)\s+# (.*)", source)


def demo(folder, **environment):
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("SPARK_")}
    command = [sys.executable, ROOT / "jobs" / "flights_demo.py", "--models", folder]
    printed = subprocess.check_output(command, env=inherited | environment, text=True, cwd=folder)
    assert sum(int(n.replace(",", "")) for n in re.findall(r"([\d,]+) flights\n", printed)) == 336_776
    assert float(re.search(r"Largest difference between engines: (\S+)", printed)[1]) < 1e-9
    return printed, sorted(path.name for path in folder.iterdir())


@pytest.mark.cluster
def test_the_demo(java, tmp_path):
    assert demo(tmp_path)[1] == ["dask", "pandas", "spark"]


@pytest.mark.cluster
def test_the_demo_without_java(tmp_path):
    printed, models = demo(tmp_path, JAVA_HOME=str(tmp_path / "no-java"))
    assert models == ["dask", "pandas"]
    assert "needs Java 17" in printed
