"""Taking batches or values out of a model's folder. Neither needs an engine."""

from __future__ import annotations

from dataclasses import replace
from functools import reduce
from typing import NamedTuple

import pyarrow as pa

from distenc import errors
from distenc.errors import InvalidValueError
from distenc.model import dropping
from distenc.model.journal import Journal
from distenc.model.rewriting import Rewriter
from distenc.model.sets import ModelSet
from distenc.storage import upkeep
from distenc.storage.budget import Budget
from distenc.storage.erasing import Eraser
from distenc.storage.ledgers import Ledger
from distenc.storage.model_folders import ModelFolder


class Rollback(NamedTuple):
    """What a rollback did."""

    #: The version that it saved.
    version: int
    #: The version of which that is a copy. None if it was added up from the batches' statistics.
    copied: int | None
    #: The ids of the batches that it took out, from the oldest.
    batch_ids: list[str]


def roll_back(folder: ModelFolder, batch_id: str) -> Rollback | None:
    """Save the model from before a batch as a new version, so that no reader loses its files. None if that is done."""
    newest = folder.choose()
    upkeep.finish_rewrite(folder)  # or a forgotten value could come back
    journal = folder.journal(newest)
    journals = dict(folder.readable_journals())
    if not (batch := journal.find(batch_id)):
        if any(earlier.is_related(journal) and earlier.find(batch_id) for earlier in journals.values()):
            return None
        raise InvalidValueError(f"The model holds no batch {batch_id!r}. Its batches: {journal.listed}.")
    copied = next((version for version, earlier in journals.items() if earlier.state == batch.state_before), None)
    ledger = folder.ledger(newest)
    if ledger and batch_id not in ledger.batches:
        ledger = None
    if copied is not None:
        model = folder.load(copied)
    elif ledger:
        model = model_before(folder, ledger, batch_id, journal, Budget.current().rewriter)
    else:
        raise InvalidValueError(
            f"The folder has neither the statistics of batch {batch_id!r} nor a version from just before it. Fit again "
            "on the corrected rows. To reach further back, raise keep_batches or keep_versions."
        )
    if (model.journal.roots, model.journal.unnamed) != (journal.roots, journal.unnamed):
        errors.warn("Rows that were merged in, or added without a batch id, are taken out too. Add them again.")
    version = folder.save(model, newest, ledger and ledger.before(batch_id))
    return Rollback(version, copied, [str(later.id) for later in journal.batches[journal.batches.index(batch) :]])


def model_before(folder: ModelFolder, ledger: Ledger, batch_id: str, journal: Journal, rewriter: Rewriter) -> ModelSet:
    """The model as it was before a batch that has a record in a version's ledger, given that version's journal."""
    batch = journal.find(batch_id)
    assert batch is not None
    return replace(folder.replay(ledger.before(batch_id).records, rewriter), journal=journal.before(batch))


def forget(folder: ModelFolder, values: dropping.Values) -> tuple[int, int]:
    """Delete values from every version and record. Returns the new version, and how many values the folder held."""
    newest = folder.choose()
    for column in values:  # only an earlier fit in the folder may have had it
        if not any(column in folder.recipes(version).members for version in folder.versions()):
            dropping.check_can_forget(folder.recipes(newest), column)
    erasers = [Eraser(column, unwanted, ignores_spaces=True) for column, unwanted in values.items()]

    def without_values(model: ModelSet) -> ModelSet:
        return reduce(lambda rest, eraser: eraser.without_values(rest), erasers, model)

    version = upkeep.rewrite(folder, without_values, newest)
    for eraser in erasers:
        if unknown := eraser.values.filter(pa.array(~eraser.was_held)).to_pylist():
            errors.warn(
                f"The folder did not hold {len(unknown):,} of the {len(eraser.values):,} values, such as "
                f"{unknown[0]!r}. Unless they were forgotten or pruned before, check their spelling and letter case."
            )
    return version, sum(int(eraser.was_held.sum()) for eraser in erasers)
