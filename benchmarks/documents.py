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
_DIGITS = {"quality": 4, "late-labels": 4, "served": 4, "served-live": 4, "ames": 4}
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
    _Headline("`wide` small", "wide-small", "distenc", "blazing_encoders"),
    _Headline("`wide` large", "wide-large", "distenc", "blazing_encoders"),
    _Headline("`wide` small, `compat.blazing`", "wide-small", "distenc.compat.blazing", "blazing_encoders"),
    _Headline("`wide` large, `compat.blazing`", "wide-large", "distenc.compat.blazing", "blazing_encoders"),
    _Headline(
        "`wide-floats` small, `compat.blazing`", "wide-floats-small", "distenc.compat.blazing", "blazing_encoders"
    ),
    _Headline(
        "`wide-floats` large, `compat.blazing`", "wide-floats-large", "distenc.compat.blazing", "blazing_encoders"
    ),
    _Headline("`compat.dowhy`", "dowhy", "distenc", "DoWhy"),
    _Headline("pandas, ordered", "pandas-ordered", "distenc", "category_encoders"),
    _Headline("pandas, ordered", "pandas-ordered", "distenc", "Polars `cum_sum().over`"),
    _Headline("pandas, ordered, UUIDs", "pandas-uuid", "distenc", "Polars `cum_sum().over`"),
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
    _draw_headlines().savefig(ROOT / "docs" / "reference" / "performance.png", dpi=90)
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


def _first_runs() -> Iterator[Row]:
    for headline in _HEADLINES:
        ours = headline.side(headline.our_side)
        rival = headline.side(headline.rival_side)
        if headline.our_side == "distenc" and "First run, s" in ours and "First run, s" in rival:
            yield {
                "Job": headline.job,
                "Rival": headline.rival_side,
                "First run, s": ours["First run, s"],
                "The rival's, s": rival["First run, s"],
                "Memory, MiB": ours["Added memory, MiB"],
                "The rival's, MiB": rival["Added memory, MiB"],
            }


def _ratios(benchmark: str) -> Iterator[Row]:
    """The time of a benchmark's first side, and the others' over that."""
    first, *others = results.read(benchmark)["rows"]
    yield {f"{first['Side']}, s": first["Median, s"], **{side["Side"]: side["Ratio"] for side in others}}


def _requests() -> Iterator[Row]:
    """The requests and the bytes of the jobs on workers that share no disk. The last two steps are small."""
    for row in results.read("apart")["rows"]:
        steps = ("List", "Fit", "Write")
        traffic = {step: f"{row[f'{step}, requests']:,} ({shown(row[f'{step}, MB'])} MB)" for step in steps}
        yield {"Engine": row["Engine"], "Files": row["Files"], "Pieces": row["Pieces"], **traffic}


def _medians(benchmark: str) -> Iterator[Row]:
    """A row for each of a benchmark's comparisons, with each side's time."""
    by_job: dict[str, Row] = {}
    for row in results.read(benchmark)["rows"]:
        by_job.setdefault(row["Job"], {"Job": row["Job"]})[f"{row['Side']}, s"] = row["Median, s"]
    yield from by_job.values()


def _with_ratios(benchmark: str) -> Iterator[Row]:
    """What `_medians` gives for comparisons of two sides, with the second's time over the first's."""
    for row in _medians(benchmark):
        _, first, second = row.values()
        yield row | {"Ratio": second / first}


def _transposed(benchmark: str) -> Iterator[Row]:
    """A row for each figure of a benchmark, and a column for each of its rows."""
    rows = results.read(benchmark)["rows"]
    title, *figures = rows[0]
    for figure in figures:
        yield {"Figure": figure, **{row[title]: row[figure] for row in rows}}


def _machines() -> Iterator[Row]:
    """When and where each benchmark was last run."""
    by_setting: dict[tuple[str, str], list[str]] = {}
    for file in sorted(results.FOLDER.glob("*.json")):
        kept = results.read(file.stem)
        by_setting.setdefault((kept["date"], kept["machine"]), []).append(f"`{file.stem}`")
    for (when, machine), names in sorted(by_setting.items()):
        yield {"When": when, "Machine": machine, "Benchmarks": ", ".join(names)}


_COMPOSED: dict[str, Callable[[], Iterator[Row]]] = {
    "headlines": _headlines,
    "readme-headlines": _readme_headlines,
    "first-runs": _first_runs,
    "timings": lambda: _ratios("pandas-time"),
    "requests": _requests,
    "dask-floors": lambda: _medians("dask-ordered"),
    "dask-job": lambda: _medians("dask-job"),
    "one-row": lambda: _medians("one-row"),
    "feature-set": lambda: _with_ratios("feature-set"),
    "tune-cost": lambda: _with_ratios("tune-cost"),
    "live": lambda: _transposed("live"),
    "machines": _machines,
}


def _draw_headlines() -> Figure:
    ratios = [headline.ratio for headline in _HEADLINES]
    titles = [f"{headline.job}, against {headline.rival_side}".replace("`", "") for headline in _HEADLINES]
    figure = Figure(figsize=(10, 0.36 * len(ratios) + 1), layout="constrained")
    axes = figure.subplots()
    bars = axes.barh(titles, [ratio - 1 for ratio in ratios], left=1)
    axes.bar_label(bars, [f"{shown(ratio)}{_TIMES}" for ratio in ratios], padding=3)
    axes.set(xscale="log", xlim=(min(ratios) / 5, 3 * max(ratios)), xlabel="The rival's time over distenc's")
    axes.axvline(1, color="black", linewidth=0.8)
    axes.xaxis.set_major_formatter("{x:g}")
    axes.invert_yaxis()
    axes.spines[["top", "right"]].set_visible(False)
    return figure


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
