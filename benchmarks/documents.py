"""The tables and charts of the documents, made from the kept results.

In a document, a table lies between the lines ``<!-- table: NAME -->`` and ``<!-- end -->``. The name is one of
`_COMPOSED`, or else that of a benchmark, whose rows are shown as they are.
"""

import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

from matplotlib.figure import Figure

from benchmarks import results
from benchmarks.results import Row, as_table, shown

ROOT = Path(__file__).resolve().parent.parent
_TABLE = re.compile(r"(?<=<!-- table: )([\w-]+) -->\n.*?(?=<!-- end -->)", re.DOTALL)
#: For the tables that need more than three.
_DIGITS = {"quality": 4, "served": 4, "served-live": 4}
_TIMES = "\N{MULTIPLICATION SIGN}"


class _Headline(NamedTuple):
    """One job against one rival."""

    job: str
    benchmark: str
    our_side: str
    rival_side: str
    is_in_readme: bool = False

    def side(self, name: str) -> Row:
        return _sides(self.benchmark)[name]

    @property
    def ratio(self) -> float:
        return self.side(self.rival_side)["Median, s"] / self.side(self.our_side)["Median, s"]


_HEADLINES = [
    _Headline("pandas, `wide`", "wide-large", "distenc", "blazing_encoders"),
    _Headline("`compat.blazing`, `wide`", "wide-large", "distenc.compat.blazing", "blazing_encoders"),
    _Headline("`compat.blazing`, `wide` floats", "wide-floats-large", "distenc.compat.blazing", "blazing_encoders"),
    _Headline("`compat.dowhy`", "dowhy", "distenc", "DoWhy"),
    _Headline("pandas, ordered, mixed keys", "pandas-mixed", "distenc", "category_encoders", True),
    _Headline("pandas, ordered, mixed keys", "pandas-mixed", "distenc", "Polars `cum_sum().over`", True),
    _Headline("pandas, five folds", "pandas-folds", "distenc", "scikit-learn", True),
    _Headline("pandas, six history features", "pandas-history", "distenc", "Polars' windows"),
    _Headline("Dask frame, ordered", "dask-ordered", "distenc", "`groupby.cumsum` per key", True),
    _Headline("Spark frame, ordered", "spark-ordered", "distenc", "a window per key", True),
    _Headline("`Files` to a Spark frame, ordered", "spark-ordered", "distenc, from `Files`", "a window per key", True),
    _Headline("Spark frame, ordered, SQL plan", "spark-ordered", "distenc, SQL plan", "a window per key"),
    _Headline("Spark frame, ordered, shuffled", "spark-shuffled", "distenc", "a window per key"),
    _Headline("Spark frame, five folds", "spark-folds", "distenc", "a `groupBy` and a join per key"),
    _Headline("Spark frame, fit and transform", "spark-lookup", "distenc", "MLlib", True),
    _Headline("Spark frame, fit and transform", "spark-lookup", "distenc", "a broadcast join per key", True),
    _Headline("Job on one machine, ordered", "default-job", "distenc", "Polars", True),
    _Headline("Job on Spark, ordered", "spark-job", "distenc", "a window per key", True),
    _Headline("Job on Spark, ordered, shuffled", "spark-job-shuffled", "distenc", "a window per key"),
    _Headline("Job on Spark, six history features", "spark-job-history", "distenc", "a window per key"),
    _Headline("Job on Spark, fit and transform", "spark-job-lookup", "distenc", "a broadcast join per key", True),
]


def write() -> None:
    """Bring all tables and charts up to date."""
    for path, text in generated().items():
        path.write_text(text, encoding="utf-8")
    _draw_late_labels().savefig(ROOT / "docs" / "time.png", dpi=90)
    _draw_leak().savefig(ROOT / "docs" / "leak.png", dpi=90)


def generated() -> dict[Path, str]:
    """Each document's text, with its tables as the results give them."""

    def table(match: re.Match[str]) -> str:
        name = match[1]
        rows = list(_COMPOSED[name]()) if name in _COMPOSED else results.read(name)["rows"]
        return f"{name} -->\n{as_table(rows, _DIGITS.get(name, 3))}\n"

    paths = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
    return {path: _TABLE.sub(table, path.read_text(encoding="utf-8")) for path in paths}


def _sides(benchmark: str) -> dict[str, Row]:
    """The rows of a benchmark that compares sides, by their names."""
    return {row["Side"]: row for row in results.read(benchmark)["rows"]}


def _headlines() -> Iterator[Row]:
    for headline in _HEADLINES:
        yield {
            "Job": headline.job,
            "distenc, s": headline.side(headline.our_side)["Median, s"],
            "Rival": headline.rival_side,
            "Rival, s": headline.side(headline.rival_side)["Median, s"],
            "Ratio": f"**{shown(headline.ratio)}{_TIMES}**",
            "Benchmark": f"`{headline.benchmark}`",
        }


def _readme_headlines() -> Iterator[Row]:
    for headline in _HEADLINES:
        if headline.is_in_readme:
            yield {"Job": headline.job, "Against": headline.rival_side, "Times as fast": headline.ratio}


def _ratios(benchmark: str) -> Iterator[Row]:
    """The time of each of a benchmark's other sides over that of its first."""
    _, *others = results.read(benchmark)["rows"]
    yield {side["Side"]: side["Ratio"] for side in others}


def _costs() -> Iterator[Row]:
    """For a set and for `tune`, its time on each engine over that of the side before it."""
    for title, benchmark in (("`FeatureSet`", "feature-set"), ("`tune`", "tune-cost")):
        compared = results.read(benchmark)["rows"][1::2]
        yield {"Ratio of": title, **{side["Job"]: side["Ratio"] for side in compared}}


def _columns(benchmark: str, *headings: str) -> Iterator[Row]:
    """A benchmark's rows, with only some of their figures."""
    return ({heading: row[heading] for heading in headings} for row in results.read(benchmark)["rows"])


def _transposed(benchmark: str) -> Iterator[Row]:
    """A row for each figure of a benchmark, and a column for each of its rows."""
    rows = results.read(benchmark)["rows"]
    title, *figures = rows[0]
    for figure in figures:
        yield {"Figure": figure, **{row[title]: row[figure] for row in rows}}


_COMPOSED: dict[str, Callable[[], Iterator[Row]]] = {
    "headlines": _headlines,
    "readme-headlines": _readme_headlines,
    "timings": lambda: _ratios("pandas-time"),
    "costs": _costs,
    "live": lambda: _transposed("live"),
    "tenfold": lambda: _columns("default-tenfold", "Files", "Ratio", "Peak, MiB"),
}


def _draw_late_labels() -> Figure:
    rows = results.read("late-labels")["rows"]
    _, *ways = rows[0]
    figure = Figure(figsize=(7.5, 4.2), layout="constrained")
    axes = figure.subplots()
    for way, style in zip(ways, ("C1o--", "C1o-", "C0o-", "C0o:"), strict=True):
        axes.plot([row["Half-life"] for row in rows], [row[way] for row in rows], style, label=way.replace("`", ""))
    axes.set(xlabel="Half-life", ylabel="RMSE in minutes (lower is better)")
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False)
    return figure


def _draw_leak() -> Figure:
    rows = results.read("leak")["rows"]
    figure = Figure(figsize=(7.5, 3.4), layout="constrained")
    axes = figure.subplots()
    for offset, column in ((-0.2, "Training rows"), (0.2, "New rows")):
        scores = [row[column] for row in rows]
        bars = axes.barh([place + offset for place in range(len(rows))], [score - 0.5 for score in scores], 0.36, 0.5)
        bars.set_label(column)
        axes.bar_label(bars, [f"{score:.2f}" for score in scores], padding=3)
    axes.set_yticks(range(len(rows)), [row["Encoding"].replace("`", "") for row in rows])
    axes.set(xlim=(0.5, 1), xlabel="AUC (0.5 is chance, and higher is better)")
    axes.invert_yaxis()
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False, loc="lower right")
    return figure
