"""The examples in the documents, and the demo."""

import doctest
import inspect
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

import distenc
from benchmarks import documents

ROOT = Path(__file__).parents[2]
EXAMPLES = {
    str(path.relative_to(ROOT)): examples
    for path in [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
    if (examples := re.findall(r"```python\n(.*?)```", path.read_text(encoding="utf-8"), re.DOTALL))
    and path.name != "tutorial.md"
}


@pytest.mark.parametrize("document", EXAMPLES)
def test_examples_run_and_print_what_they_say(document, spark, tmp_path, monkeypatch, capsys):
    """A document's examples share their names. A `print` is followed by a comment with its output."""
    monkeypatch.chdir(tmp_path)
    source = "\n".join(EXAMPLES[document])
    exec(source, {"spark": spark})
    assert capsys.readouterr().out.splitlines() == re.findall(r"print\(.*\)\s+# (.*)", source)


@pytest.mark.cluster
def test_the_tutorial(java, tmp_path):
    """Its commands and its Python run in their sequence, from the second block on: the first installs distenc."""
    (tmp_path / "jobs").symlink_to(ROOT / "jobs")
    text = (ROOT / "docs/tutorial.md").read_text(encoding="utf-8")
    blocks = re.findall(r"```(python|sh)\n(.*?)```", text, re.DOTALL)[1:]
    shell = "__import__('subprocess').run({!r}, shell=True, check=True, stdout=2)"
    source = "\n".join(code if language == "python" else shell.format(f"set -e\n{code}") for language, code in blocks)
    environment = {name: value for name, value in os.environ.items() if not name.startswith("SPARK_")}
    environment |= {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}", "SPARK_LOCAL_IP": "127.0.0.1"}
    printed = subprocess.check_output([sys.executable, "-c", source], cwd=tmp_path, env=environment, text=True)
    expected = re.findall(r"print\(.*\)\s+# (.*)", source)
    assert [line for line in printed.splitlines() if line in expected] == expected


@pytest.mark.parametrize("name", [name for name in distenc.__all__ if name[0].isupper() and name != "DistencError"])
def test_the_examples_of_a_public_class(name):
    """pytest does not collect these, because a public class gives distenc itself as its module."""
    class_ = getattr(distenc, name)
    texts = [class_.__doc__, *(method.__doc__ or "" for method in vars(class_).values() if inspect.isfunction(method))]
    results = doctest.DocTestRunner().run(doctest.DocTestParser().get_doctest("\n".join(texts), {}, name, None, None))
    assert results.attempted
    assert not results.failed


def test_the_tables_are_those_of_the_kept_results():
    stale = [path.name for path, text in documents.generated().items() if text != path.read_text(encoding="utf-8")]
    assert not stale, "Run: make bench ARGS=--documents"


def demo(folder, **environment):
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("SPARK_")}
    command = [sys.executable, ROOT / "jobs" / "flights_demo.py", "--models", folder]
    printed = subprocess.check_output(command, env=inherited | environment, text=True, cwd=folder)
    assert sum(int(n.replace(",", "")) for n in re.findall(r"([\d,]+) flights\n", printed)) == 336_776
    assert float(re.search(r"Largest difference between engines: (\S+)", printed)[1]) < 1e-9
    return printed, sorted(path.name for path in folder.iterdir())


@pytest.mark.cluster
def test_the_demo(java, tmp_path):
    assert demo(tmp_path)[1] == ["dask", "files", "pandas", "spark", "spark-files"]


@pytest.mark.cluster
def test_the_demo_without_java(tmp_path):
    printed, models = demo(tmp_path, JAVA_HOME=str(tmp_path / "no-java"))
    assert models == ["dask", "files", "pandas"]
    assert "needs Java 17" in printed
