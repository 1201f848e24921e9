"""What a notebook shows."""

import io
from xml.etree import ElementTree

import matplotlib
import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from matplotlib.figure import Figure

import distenc
from distenc import MeanEncoder
from tests.support.oracle import assert_close

matplotlib.use("agg")

NAME = "<script>$\\oops$ & co"
FRAME = pd.DataFrame({NAME: ["a"] * 10 + ["b", "c", "c"], "n": 1, "<y>": [1] * 10 + [0, 0, 3]})


@pytest.fixture(autouse=True)
def figures():
    yield
    pyplot.close("all")


@pytest.mark.parametrize("budget", [1, 100])
def test_the_summary(budget, tmp_path):
    encoder = MeanEncoder([NAME, ("n", NAME)], "<y>", smoothing=2.5)
    assert encoder._repr_html_() is None
    encoder.fit(FRAME).save(tmp_path)
    with distenc.set_options(broadcast_rows=budget):
        page = ElementTree.fromstring(distenc.load(tmp_path)._repr_html_())
    assert "".join(page.find("p").itertext()) == "MeanEncoder of <y>: 13 labelled rows, prior 1"
    assert [[cell.text for cell in row] for row in page.find("table/tbody")] == [
        [NAME, "3", "66.7%", "m = 2.5", "9.2%"],
        [f"n \N{MULTIPLICATION SIGN} {NAME}", "3", "66.7%", "m = 2.5", "9.2%"],
    ]


def test_the_summary_of_many_keys_stays_small():
    frame = pd.DataFrame(np.ones((1, 101))).add_prefix("c")
    page = MeanEncoder(frame.columns[1:], "c0").fit(frame)._repr_html_()
    assert "and 80 more" in page
    assert page.count("<tr>") == 22


def test_the_plot():
    axes = MeanEncoder([NAME], "<y>", smoothing=2).fit(FRAME).plot(NAME)
    raw, shrunk = (sorted(points.get_offsets().tolist()) for points in axes.collections)
    assert_close(raw, [[1, 0], [2, 1.5], [10, 1]])
    assert_close(shrunk, [[1, 2 / 3], [2, 1.25], [10, 1]])
    axes.figure.savefig(io.BytesIO())  # would fail if the name were read as a formula


def test_the_plot_of_many_categories_keeps_the_largest():
    frame, given = pd.DataFrame({"k": [*range(50_000), 49_999], "y": 1}), pyplot.subplots()[1]
    assert MeanEncoder(["k"], "y").fit(frame).plot("k", ax=given) is given
    assert given.get_title() == "k: 50,000 categories, of which 20,000 are drawn"
    assert given.collections[0].get_offsets()[:, 0].max() == 2


def test_a_plot_of_a_key_without_categories():
    encoder = MeanEncoder(["k"], "y", missing="prior").fit(pd.DataFrame({"k": [None, None], "y": [0, 1]}))
    axes = encoder.plot("k", ax=Figure().subplots())
    axes.figure.savefig(io.BytesIO())
    assert axes.get_title() == "k: 0 categories"
