"""The fit of the block scan: from the summaries of all partitions to the model, and to each shard's carry.

summaries --exchange--> buckets --+--> the driver: totals
                                  +--> shards: carries, and the late labels that travel
"""

from __future__ import annotations

import pickle
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Generic

from distenc.blocks.buckets import Buckets, Part, Role
from distenc.blocks.carry import Carrier
from distenc.blocks.messages import DRIVER, Inbox, Message
from distenc.blocks.plan import BlockTimes
from distenc.blocks.runner import Results, Runner
from distenc.blocks.summarize import BatchTotal, Summary, summarize_history, summarize_waiting
from distenc.model.late_labels import WAITING_FIELDS, waiting_key
from distenc.model.model import Model
from distenc.model.overall import Overall
from distenc.model.training import scanned_keys, scanned_tables
from distenc.spec.order_ranges import OrderRange
from distenc.spec.recipe import Recipe
from distenc.stats.labels import GrandTotal
from distenc.storage.places import Place


@dataclass(frozen=True)
class Fit(Generic[Results]):
    """What the buckets have worked out."""

    model: Model
    #: The model of the frame alone, without any waiting labels, if the carrier keeps that.
    batch: Model | None
    #: All that was sent to the driver.
    received: Inbox
    #: Results that each are a list of messages, among which are those for the shards.
    answers: Results


def fit(
    runner: Runner[Results],
    summaries: Sequence[Results],
    carrier: Carrier,
    order_range: OrderRange,
    history: Model | None = None,
    inbox_folder: Place | None = None,
) -> Fit[Results]:
    """Add up the `Summary` of each partition of a frame, and those of any history, which `history_summaries` gives.

    The frame's come first, and `order_range` is its own. With an `inbox_folder`, each shard's inbox is left in a file
    there, for `read_inbox`. That suits an engine that cannot keep results.
    """
    if carrier.keeps_batch:
        with_copy = partial(Summary.with_copy, key_count=len(carrier.recipe.keys), offset=len(carrier.keys))
        summaries = [runner.map(with_copy, summaries[0]), *summaries[1:]]
    address = partial(Summary.addressed, keys=carrier.all_keys, buckets=carrier.buckets.count)
    inboxes = runner.exchange([runner.map(address, results) for results in summaries])
    answers = runner.map(carrier.answer, inboxes)
    if inbox_folder is None:
        answers = runner.keep(answers)
        for_driver = runner.map(_contents_for_driver, answers)
    else:
        for_driver = runner.map(partial(_write_inbox, folder=inbox_folder), runner.exchange([answers]))
    received = Inbox.of(DRIVER, (content for contents in runner.collect(for_driver) for content in contents))
    batch = _batch_model(received, carrier, order_range) if carrier.keeps_batch else None
    return Fit(_model(received, carrier, order_range, history), batch, received, answers)


def history_summaries(runner: Runner[Results], history: Model | None, times: BlockTimes) -> list[Results]:
    """The summaries of a fitted model's tables, and of its waiting labels."""
    if history is None:
        return []
    recipe = history.recipe
    parts = [(position, part) for position, table in enumerate(scanned_tables(history)) for part in table.split()]
    summaries = [runner.map(summarize_history, parts)]
    for table in history.overall.waiting:
        summarize = partial(summarize_waiting, recipe=recipe, keys=scanned_keys(recipe), times=times)
        summaries.append(runner.map(summarize, list(table.split())))
    return summaries


def clock_after(recipe: Recipe, history: Model | None, order_range: OrderRange) -> float:
    """The clock of any history and of a frame that has this range together."""
    if history is None:
        return recipe.clock_of(order_range)
    return replace(history.overall, order_range=OrderRange.covering([history.overall.order_range, order_range])).clock


def read_inbox(folder: Place, shard: int) -> Inbox:
    """A shard's inbox, from the `inbox_folder` of a fit."""
    inbox: Inbox = pickle.loads((folder / str(shard)).read_expected())
    return inbox


def _write_inbox(inbox: Inbox, folder: Place) -> list[Any]:
    """Write a shard's inbox to its file. Returns the contents for the driver."""
    if inbox.address == DRIVER:
        return inbox.contents
    (folder / str(inbox.address)).write_from_task(pickle.dumps(inbox))
    return []


def _contents_for_driver(messages: list[Message]) -> list[Any]:
    return [message.content for message in messages if DRIVER in message.addresses[:1]]


def _model(received: Inbox, carrier: Carrier, order_range: OrderRange, history: Model | None) -> Model:
    """The model, from what the driver has received. Its tables hold any history already, and its total does not."""
    recipe = carrier.recipe
    buckets: Buckets = carrier.buckets
    parts = received.of_class(Part)
    waiting_tables = buckets.assemble(Role.WAITING, [waiting_key(recipe)], parts, (recipe.shape[0], WAITING_FIELDS))
    waiting = tuple(table.fitted() for table in waiting_tables if table.footprint)
    overall = Overall(
        recipe, GrandTotal.together(received.of_class(GrandTotal), recipe.total_shape), order_range, waiting
    )
    if history:
        overall = replace(history.overall + overall, waiting=waiting)
    return Model.of(overall, buckets.assemble(Role.TOTALS, recipe.keys, parts, recipe.shape))


def _batch_model(received: Inbox, carrier: Carrier, order_range: OrderRange) -> Model:
    recipe = carrier.recipe
    total = GrandTotal.together([batch.total for batch in received.of_class(BatchTotal)], recipe.total_shape)
    tables = carrier.buckets.assemble(Role.BATCH, recipe.keys, received.of_class(Part), recipe.shape)
    return Model.of(Overall(recipe, total, order_range), tables)
