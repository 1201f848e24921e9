"""The hard cases of the job over pieces, on plain lists and on files, against the oracle.

Each seed picks a table, a layout of partitions and the settings. Dask and Spark run the same code.
"""

import math

import numpy as np
import pyarrow as pa
import pytest

import distenc
from distenc.backends import backend_for
from distenc.backends.files import threads
from distenc.pieces import messages, move, shelves, summarize
from distenc.pieces.messages import Inbox, Message, Result
from distenc.pieces.plan import Plan
from distenc.routes import pieces as job
from distenc.stats import statistics
from tests.support import oracle, samples
from tests.support.engines import Files, Lists, Pandas
from tests.support.lists import ListRunner
from tests.support.oracle import assert_close

pytestmark = pytest.mark.filterwarnings("ignore:All rows (tie|lie)")

ROWS = 48
KEYS = ["shop", "user", ("city", "size")]


def seeds(count):
    """Some seeds, of which a plain test run takes the first third."""
    return [pytest.param(seed, marks=[] if seed < count / 3 else pytest.mark.costly) for seed in range(count)]


def pick(seed, name, options):
    """One of the options. Each name picks independently of the others."""
    return options[np.random.default_rng([seed, *name.encode()]).integers(len(options))]


def laid_out(seed, table, order_by):
    """The table's rows in some sequence, and where its partitions are cut. Many of those may be empty."""
    sequence = pick(seed, "layout", ["ascending", "ascending", "descending", None])
    if sequence:
        table = table.sort_by([(name, sequence) for name in np.atleast_1d(order_by)])
    return table, samples.cuts(seed, len(table), pick(seed, "partitions", [1, 2, 5, 12, 70]))


@pytest.fixture
def engine(seed, monkeypatch, tmp_path):
    """Plain lists or, for every third seed, Parquet files.

    For some seeds, limits are so low that keys and results go to files, buckets are many, and messages pass relays.
    """
    monkeypatch.setattr(statistics, "ROWS_PER_PART", pick(seed, "part", [20, 500_000]))
    for runner in (ListRunner, threads.ThreadRunner):
        monkeypatch.setattr(runner, "fan_out", pick(seed, "fan", [2, 3, 8, 128]))
    monkeypatch.setattr(threads, "MOST_HELD_BYTES", pick(seed, "held", [0, 10_000, 10**9]))
    monkeypatch.setattr(shelves, "SMALL_BYTES", 1000)
    monkeypatch.setattr(messages, "_LARGE_PART", pick(seed, "large", [1, 1000]))
    monkeypatch.setattr(job, "_FEWEST_PIECES_FOR_A_TRIAL", pick(seed, "trial", [2, 32]))
    engine = Lists() if seed % 3 else Files(tmp_path)
    with engine.active(), distenc.set_options(broadcast_rows=pick(seed, "budget", [0, 8, 10_000])):
        yield engine


def ordered_encoder(seed, **changes):
    features = pick(seed, "features", [None, None, *samples.FEATURES])
    encoder = samples.featured("ordered", features, seed)
    vars(encoder).update({} if features else {"columns": KEYS}, **changes)
    return encoder


def check(seed, engine, encoder, table):
    """Training values, and the scores of the model that came with them."""
    rows, cuts = laid_out(seed, table, encoder.order_by)
    assert_close(engine.train(encoder, rows, cuts), oracle.training_values(encoder, table))
    assert_close(engine.score(encoder, rows, cuts), oracle.scoring_values(encoder, table, table))


def with_heavy_times(seed, table):
    """The table with an order `t` in which one or two values have most rows, and with labels known soon after."""
    random = np.random.default_rng(seed)
    times = np.where(
        random.random(len(table)) < 0.8, random.choice([3, 6], len(table)), random.integers(9, size=len(table))
    )
    known = pa.array(times + random.integers(4, size=len(table)), mask=table["known"].is_null().to_numpy())
    return table.drop_columns(["t", "known"]).append_column("t", pa.array(times)).append_column("known", known)


@pytest.mark.parametrize("seed", seeds(40))
def test_ties_across_blocks(seed, engine):
    order_by = pick(seed, "order", ["t", "day", ["day", "t"], ["day", "user"]])
    check(seed, engine, ordered_encoder(seed, order_by=order_by), samples.table(seed, ROWS))


@pytest.mark.parametrize("seed", seeds(20))
def test_heavy_order_values(seed, engine):
    check(seed, engine, ordered_encoder(seed), with_heavy_times(seed, samples.timed_table(seed, ROWS)))


@pytest.mark.parametrize("seed", seeds(90))
def test_late_and_fading_labels(seed, engine):
    table = samples.timed_table(seed, ROWS)
    timing = dict(pick(seed, "timing", list(samples.TIMINGS.values())))
    if pick(seed, "heavy", [False, True]):
        table = with_heavy_times(seed, table)
        if "label_delay" in timing:
            timing["label_delay"] = pick(seed, "delay", [0, 0.5, 1, 3])
    encoder = ordered_encoder(seed, **timing)
    check(seed, engine, encoder, table)
    assert_close(Pandas().score(encoder, table), oracle.scoring_values(encoder, table, table))


@pytest.mark.parametrize("seed", seeds(50))
def test_batches_continue_from_a_history(seed, engine):
    """Some batches have no rows, and some labels wait through several."""
    table = samples.timed_table(seed, ROWS)
    timing = pick(seed, "timing", [{}, {}, *samples.TIMINGS.values()])
    strict = {"prior": "visible", "smoothing": 1.5, "classes": {"kind": ["bus", "car", "it's a van"]}}
    encoder = distenc.CatBoostEncoder(
        KEYS, ["y", "kind"], order_by="t", target_type={"kind": "multiclass"}, weight="w", **strict | timing
    )
    encoder.outputs = pick(seed, "outputs", ["mean", ["variance", "share"]])
    expected = oracle.training_values(encoder, table)
    period, offset = encoder.refresh or 1, encoder.refresh_offset or 0
    starts = np.array(samples.cuts(seed, ROWS // 2, 4)) // period * period + offset
    batch_of_row = np.searchsorted(starts, table["t"], "right")
    for number in range(4):
        batch, cuts = laid_out(seed + number, table.filter(batch_of_row == number), "t")
        encoded = encoder.partial_fit_transform(engine.frame(batch, cuts), number)
        assert_close(engine.values(encoder, encoded), expected[:, np.sort(batch["row"])])
    assert_close(engine.score(encoder, table), oracle.scoring_values(encoder, table, table))


@pytest.mark.parametrize("seed", seeds(30))
def test_counts_without_a_target(seed, engine):
    table = samples.table(seed, ROWS)
    timings = [{}, {"half_life": 3}, {"refresh": 5, "half_life": [None, 0.5]}, {"refresh": 2.5, "refresh_offset": 1}]
    orders = [{}, {"order_by": ["day", "t"]}, *({"order_by": "t"} | timing for timing in timings)]
    encoder = distenc.CountEncoder(
        KEYS,
        outputs=pick(seed, "outputs", ["count", "share", ["share", "count"]]),
        missing=pick(seed, "missing", ["category", "prior", "null"]),
        **pick(seed, "order", orders),
    )
    rows, cuts = laid_out(seed, table, "t")
    assert_close(engine.train(encoder, rows, cuts), oracle.training_values(encoder, table))
    new_rows = samples.table(seed + 1, ROWS)
    assert_close(engine.score(encoder, new_rows, cuts), oracle.scoring_values(encoder, table, new_rows))


@pytest.mark.parametrize("seed", seeds(30))
def test_values_by_cell_and_fits_alone(seed, engine):
    table = samples.table(seed, ROWS)
    cuts = samples.cuts(seed, ROWS, pick(seed, "partitions", [1, 5, 70]))
    scheme = pick(seed, "scheme", ["fold-by", "fold-column", "in-sample"])
    encoder = samples.featured(scheme, pick(seed, "features", [None, *samples.FEATURES]), seed)
    assert_close(engine.train(encoder, table, cuts), oracle.training_values(encoder, table))
    encoder.fit(engine.frame(table, cuts))
    new_rows = samples.table(seed + 1, ROWS)
    assert_close(engine.score(encoder, new_rows, cuts), oracle.scoring_values(encoder, table, new_rows))


@pytest.mark.parametrize("seed", range(10))
def test_the_row_order_and_a_shuffled_order(seed, engine):
    table = samples.table(seed, ROWS)
    encoder = ordered_encoder(seed, order_by=pick(seed, "order", [None, distenc.Shuffled("shop", seed)]))
    cuts = samples.cuts(seed, ROWS, pick(seed, "partitions", [2, 12, 70]))
    assert_close(engine.train(encoder, table, cuts), oracle.training_values(encoder, table))


def test_a_key_past_the_budget_goes_to_files_and_the_others_stay_in_memory():
    encoder = distenc.CatBoostEncoder(["shop", "user"], "y", order_by="t")
    with distenc.set_options(broadcast_rows=8):
        encoder.fit_transform(Lists().frame(samples.table(0)))
    assert [table.is_in_memory for table in encoder._models.tables] == [True, False]


def test_rows_stay_in_pieces_that_only_meet_in_ties(monkeypatch):
    monkeypatch.delattr(move.MovedPieces, "__init__")
    table, encoder = samples.table(0), distenc.CatBoostEncoder(["shop"], "y", order_by="day")
    assert_close(Lists().train(encoder, table.sort_by("day"), [10, 20, 50, 51]), oracle.training_values(encoder, table))


def test_a_heavy_order_value_is_spread_over_pieces_when_rows_move():
    table = pa.table({"k": [0] * 400, "y": [1.0] * 400, "t": np.tile([0, 1, 1, 1, 1, 1, 1, 1, 1, 2], 40)})
    pieces = backend_for(Lists().frame(table, range(40, 400, 40))).pieces
    blueprint = distenc.CatBoostEncoder(["k"], "y", order_by="t")._recipes().blueprints
    assert max(move.MovedPieces(pieces, Plan.of(pieces, blueprint).extents, blueprint).sizes) <= 80


@pytest.mark.parametrize(("senders", "addresses"), [(1, 50), (50, 1), (4, 4), (30, 30), (200, 10), (10, 200), (65, 65)])
def test_every_message_arrives_once_and_parcels_grow_slower_than_their_product(senders, addresses):
    parcels = []

    class Counting(ListRunner):
        fan_out = 3

        def start(self, *arguments, **keywords):
            tasks = super().start(*arguments, **keywords)
            parcels.extend(output for _, outputs in tasks._outcomes for output in outputs if output)
            return tasks

    def send(sender):
        return Result(messages=[Message.to(address, (sender, address)) for address in range(addresses)])

    received = Counting().run(send, range(senders), addresses=addresses).parcels()
    assert [Inbox.of(of_address).contents for of_address in received] == [
        [(sender, address) for sender in range(senders)] for address in range(addresses)
    ]
    assert len(parcels) <= 3 * (senders + addresses) * (1 + math.log(addresses, 3))


@pytest.mark.parametrize("label_delay", [None, 0, 150])
def test_the_labels_of_a_period_reach_the_next_as_sums(monkeypatch, label_delay):
    """A period has ten partitions. Its labels would crowd one task if they travelled to the time of the refresh."""
    monkeypatch.delattr(summarize, "TravellingLabels")
    table = pa.table({"k": np.arange(400) % 3, "y": np.arange(400.0), "t": np.arange(400)})
    encoder = distenc.CatBoostEncoder(["k"], "y", order_by="t", refresh=100, label_delay=label_delay)
    monkeypatch.delattr(move.MovedPieces, "__init__")
    encoded = encoder.fit_transform(Lists().frame(table, range(10, 400, 10)))
    assert_close(Lists().values(encoder, encoded), oracle.training_values(encoder, table))
