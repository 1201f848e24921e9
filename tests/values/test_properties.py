"""What must change nothing: partitioning, storage order, size, and labels that a row may not see."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import distenc
from tests.support import oracle, samples
from tests.support.engines import Dask, Pandas
from tests.support.oracle import assert_close


@pytest.mark.parametrize("layout", ["sorted", "reversed", "random"])
@pytest.mark.parametrize("order_by", ["t", "day"])
def test_partitioning_and_storage_order_change_nothing(engine, layout, order_by):
    train = samples.table(7)
    encoder = distenc.CatBoostEncoder(samples.KEYS[::2], "y", order_by=order_by, prior="visible")
    stored = {
        "sorted": train.sort_by(order_by),
        "reversed": train.sort_by([(order_by, "descending")]),
        "random": train.take(np.random.default_rng(0).permutation(len(train))),
    }[layout]
    assert_close(engine.train(encoder, stored, samples.cuts(1, len(train), 10)), oracle.training_values(encoder, train))


@pytest.mark.parametrize("seed", range(4))
def test_many_partitions_on_dask(seed):
    """80 partitions make a tree of three levels, and messages that pass relays. tests/blocks has more layouts."""
    train = samples.table(seed, rows=150)
    encoder = samples.SCHEMES[["ordered", "ordered", "shuffled", "fold-by"][seed]](**samples.settings(seed))
    if seed == 0:
        train = train.sort_by("t").drop_columns("row")
    engine = Dask("threads")
    with engine.active():
        values = engine.train(encoder, train, samples.cuts(seed, len(train), 80))
    assert_close(values, oracle.training_values(encoder, train))


@pytest.mark.parametrize(
    ("scheme", "column", "hidden"),
    [("ordered", "t", lambda t: t >= 25), ("fold-column", "day", lambda day: day == 1)],
    ids=["ordered", "folds"],
)
@pytest.mark.parametrize("prior", [0.5, "visible"])
def test_no_hidden_label_moves_a_value_under_a_strict_prior(engine, scheme, column, hidden, prior):
    """The changed labels are so large that subtracting them from a total would leave nothing of the rest."""
    train, encoder = samples.table(3), samples.SCHEMES[scheme](prior=prior, smoothing=2.0)
    place = train[column].to_numpy()
    changed = hidden(place)
    blind = place <= 25 if scheme == "ordered" else changed
    labels = pa.array(np.where(changed, 1e18, train["y"].to_numpy()))
    values = engine.train(encoder, train.drop_columns("y").append_column("y", labels))
    assert (blind & changed).any()
    assert_close(values[:, blind], oracle.training_values(encoder, train)[:, blind])
    assert np.nanmax(values[:, ~blind]) > 1e15


@pytest.mark.parametrize("class_", [distenc.CatBoostEncoder, distenc.TargetEncoder])
def test_a_key_of_noise_stays_noise(class_):
    random = np.random.default_rng(0)
    frame = pd.DataFrame({"k": random.integers(10_000, size=30_000), "y": random.random(30_000)})
    assert abs(class_(["k"], "y", smoothing=1.0).fit_transform(frame).corr().loc["y", "k_te"]) < 0.03
    assert distenc.MeanEncoder(["k"], "y").fit_transform(frame).corr().loc["y", "k_te"] > 0.5


def test_large_frames_equal_a_grouped_cumulative_sum(engine):
    """Enough rows and categories for threads, several tiles and batches, and hash tables that grow."""
    random = np.random.default_rng(0)
    number = random.integers(60_000, size=80_000)
    data = {
        "number": number * 2**40,
        "text": [str(code) * (1 + code % 5) for code in number],
        "small": random.integers(3, size=len(number)),
        "y": random.random(len(number)),
        "t": random.permutation(len(number)),
    }
    keys = ["number", "text", ("small", "text")]
    encoder = distenc.CatBoostEncoder(keys, "y", order_by="t", prior=0.5, min_count=1)
    training, scoring = engine.train(encoder, data), engine.score(encoder, data)
    frame = Pandas().frame(data).sort_values("t")
    for key, trained, scored in zip(keys, training, scoring, strict=True):
        groups = frame.groupby(list(np.atleast_1d(key)))["y"]
        assert_close(trained, ((groups.cumsum() - frame["y"] + 0.5) / (groups.cumcount() + 1)).sort_index())
        assert_close(scored, ((groups.transform("sum") + 0.5) / (groups.transform("size") + 1)).sort_index())


@pytest.mark.parametrize("scheme", ["ordered", "fold-column"])
def test_many_labels_far_from_zero_keep_their_precision(engine, scheme):
    """Added up plainly, these all round the same way, and their mean is off by several thousandths."""
    rows = 200_000
    position = np.arange(rows)
    data = {"k": np.zeros(rows), "y": 1e9 + 0.1 + position % 2, "t": position, "day": position // 2 % 2}
    encoder = samples.SCHEMES[scheme](smoothing=0.0, prior="visible")
    encoder.columns = ["k"]
    frame = encoder.fit_transform(engine.frame(data, cuts=[]))
    last = engine.values(encoder, engine.only(frame, rows - 2))
    assert_close([last.item(), encoder.table("k")["k_te"].item(), encoder.prior_], [1e9 + 0.6] * 3)


@pytest.mark.parametrize("label", [0.0, 0.1, 1.1, -1e9 - 0.1])
def test_auto_finds_no_signal_in_the_rounding_of_equal_labels(library, label):
    encoder = distenc.MeanEncoder(["k"], "y", smoothing="auto")
    assert encoder.fit(library.frame({"k": list("aabbbc"), "y": [label] * 6})).smoothing_ == {"k": 6}
