"""Ordered training values for a partitioned frame: the four steps of the block scan, from first read to lazy result."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from operator import attrgetter

import numpy as np
from numpy.typing import NDArray

from distenc.blocks import scan
from distenc.blocks.encode import encode_shard
from distenc.blocks.messages import Inbox
from distenc.blocks.partitioned import survey
from distenc.blocks.partitioned.boundaries import Boundaries
from distenc.blocks.partitioned.partitions import Checksum, Partitions
from distenc.blocks.partitioned.summaries import fit_summaries
from distenc.blocks.partitioned.survey import Extent, Findings, Surveyed
from distenc.blocks.task_runner import Task
from distenc.model.model import Model
from distenc.model.training import OrderedFit, ScanRules, scanned_keys
from distenc.rows import row_order
from distenc.rows.order import range_of_values
from distenc.rows.rows import Rows
from distenc.rows.terms import Outputs
from distenc.spec.order_ranges import OrderRange
from distenc.spec.recipe import Recipe
from distenc.storage.budget import Budget


def fit_ordered(
    read: Callable[[Iterable[str]], Partitions],
    recipe: Recipe,
    history: Model | None,
    budget: Budget,
    keeps_batch: bool,
) -> OrderedFit:
    """The model of any history and of a later frame, and that frame with its training values.

    `read` gives the frame's partitions, for a pass that needs certain columns.
    """
    partitions = read(recipe.inputs)
    runner = partitions.runner
    history = history and budget.applied_to(history)

    # Plan. Rows move only if the partitions overlap in the order.
    extents: Sequence[Extent]
    surveyed = None
    if partitions.is_cheap_to_read_again and recipe.scheme.columns and len(partitions) > 1:
        order_columns = read(recipe.scheme.columns + recipe.timing.columns)
        extents = runner.collect(order_columns.map(partial(Extent.of, scheme=recipe.scheme)))
    else:
        surveyed, findings = _survey(partitions, recipe)
        extents = findings
    order_range = _order_range(extents, recipe)
    if history:
        history.overall.check_precedes(order_range)
    if survey.shards_in_place(extents, recipe.scheme) is None:
        surveyed = None
        partitions = partitions.shuffled(Boundaries.of(extents, recipe.scheme).destinations)
    if surveyed is None:
        surveyed, findings = _survey(partitions, recipe)
    shards = survey.shards_in_place(findings, recipe.scheme)
    assert shards is not None  # the boundaries keep the partitions apart
    clock = scan.clock_after(recipe, history, order_range) if recipe.timing.delays else 0
    times = survey.block_times(findings, shards, clock)

    # Summarize and carry.
    summaries = runner.map(partial(Surveyed.summary_by_shard, recipe=recipe, times=times), surveyed, list(shards))
    summaries = runner.keep(summaries)
    of_history = list(map(runner.keep, scan.history_summaries(runner, history, times)))
    del surveyed
    fit, _ = fit_summaries(
        runner,
        summaries,
        recipe,
        scanned_keys(recipe),
        budget,
        order_range,
        history=history,
        history_summaries=of_history,
        keeps_batch=keeps_batch,
    )

    # Encode, lazily.
    inbox_by_shard = runner.inboxes(fit.answers)
    inboxes = [
        [inbox_by_shard[shard] for shard in np.unique(partition_shards[finding.segments]).tolist()]
        for finding, partition_shards in zip(findings, shards, strict=True)
    ]
    encode = partial(_encode_partition, rules=ScanRules.of(fit.model, history))
    checksums = [finding.checksum for finding in findings]
    encoded = partitions.with_outputs(recipe, encode, checksums, list(shards), inboxes)
    return OrderedFit(fit.model, encoded, sum(finding.size for finding in findings), fit.batch)


def _survey(partitions: Partitions, recipe: Recipe) -> tuple[list[Task], list[Findings]]:
    """Read the partitions. Gives what is `Surveyed` of each, which stays with the workers, and its findings."""
    runner = partitions.runner
    surveyed = runner.keep(partitions.map(partial(survey.survey, recipe=recipe, partitions=len(partitions))))
    findings: list[Findings] = runner.collect(runner.map(attrgetter("findings"), surveyed))
    if samples := [finding.sampled_labels for finding in findings if finding.sampled_labels is not None]:
        row_order.check(recipe, samples)
    return surveyed, findings


def _order_range(extents: Sequence[Extent], recipe: Recipe) -> OrderRange:
    if all(extent.sample is None for extent in extents):
        return OrderRange()
    return range_of_values(survey.ends_of(extents), recipe.scheme)


def _encode_partition(
    rows: Rows, checksum: Checksum, shards: NDArray[np.int64], inboxes: Sequence[Inbox], rules: ScanRules
) -> Outputs:
    """The outputs of a partition, given the shard of each segment and the inbox of each shard that has rows."""
    recipe = rules.recipe
    checksum.check(rows, recipe)
    if len(inboxes) == 1:
        return encode_shard(rows, inboxes[0], rules)
    segments, _ = survey.segments_and_sample(rows, recipe.scheme)
    outputs = np.empty((len(recipe.outputs), rows.size), recipe.dtype)
    for inbox in inboxes:
        positions = np.flatnonzero(shards[segments] == inbox.address)
        outputs[:, positions] = encode_shard(rows.take(positions), inbox, rules)
    return outputs
