"""A version's *ledger*: the statistics of its latest batches, each kept apart, and of all that came before them.

Each of those is a *record*: a saved model of its own, which never changes, so that versions can share it. The first is
the *base*. Adding up the base and the first few batches gives the model as it was after them. That is a *replay*, and
reads no rows.
"""

from __future__ import annotations

import json
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from itertools import dropwhile, takewhile
from typing import Any

from distenc.model.journal import Journal
from distenc.model.overall import Overall
from distenc.model.rewriting import Rewriter
from distenc.model.sets import ModelSet
from distenc.storage import manifests, work_folders
from distenc.storage.budget import Budget
from distenc.storage.places import Place

#: A ledger grows by this fraction of the batches that it must keep before it merges the oldest into a new base.
#: A new base for each batch would leave a whole copy of the model with each version.
_SLACK = 1 / 6


@dataclass(frozen=True)
class Record:
    """The statistics of one batch, or of a base."""

    model: ModelSet
    #: A hash of the names and the stamps of the batch's files, if those are known.
    source: str | None = None
    #: The weight below which categories were dropped, once the batch had been added.
    prune_below: float | None = None
    #: Whether the batch's training values were written.
    has_output: bool = False
    #: The batch's number of rows, labelled or not, if that is known.
    rows: int | None = None

    @property
    def notes(self) -> dict[str, Any]:
        """How the batch was added."""
        return {"source": self.source, "prune_below": self.prune_below, "has_output": self.has_output}

    def write(self, folder: Place) -> None:
        bare_model = replace(self.model, journal=Journal(state="", roots=()))
        manifest = manifests.write(bare_model, lambda name, content: (folder / name).write(content))
        manifest |= {"notes": self.notes, "rows": self.rows}
        (folder / "manifest.json").write(json.dumps(manifests.sealed(manifest)).encode())

    @classmethod
    def read(cls, folder: Place, budget: Budget) -> Record:
        manifest = _manifest_in(folder)
        return cls(manifests.read_in(folder, manifest, budget), **manifest["notes"], rows=manifest.get("rows"))


@dataclass(frozen=True)
class Outline:
    """What a saved record's manifest tells of its batch."""

    #: As in `Record`.
    source: str | None
    has_output: bool
    rows: int | None
    #: The sums of its lead's labels, and its range of the order. It lacks any waiting labels.
    overall: Overall

    @classmethod
    def read(cls, folder: Place) -> Outline:
        manifest = _manifest_in(folder)
        notes = manifest["notes"]
        return cls(notes["source"], notes["has_output"], manifest.get("rows"), manifests.read_lead(manifest))


@dataclass(frozen=True)
class Ledger:
    """The records of a version. Each is the name of a saved one, or one that is to be saved with the version."""

    base: str | Record
    #: By the id of each of the version's latest batches, from the oldest.
    batches: Mapping[str, str | Record] = field(default_factory=dict)
    #: The ids of the batches whose training values were written before an earlier batch was replaced.
    outdated: tuple[str, ...] = ()

    @classmethod
    def read(cls, manifest: manifests.Manifest) -> Ledger | None:
        """The ledger in a manifest, if it has one. Its records after the base belong to the last batches there."""
        entry = manifest.get("ledger")
        if entry is None:
            return None
        base, *names = entry["records"]
        batch_ids = [str(batch["id"]) for batch in manifest["batches"][len(manifest["batches"]) - len(names) :]]
        return cls(base, dict(zip(batch_ids, names, strict=True)), tuple(entry["outdated"]))

    @property
    def records(self) -> list[str | Record]:
        """All records, in the sequence of a replay."""
        return [self.base, *self.batches.values()]

    def written(self, save: Callable[[Record], str], renamed: Callable[[str], str] = str) -> dict[str, Any]:
        """Its entry in a manifest. `save` writes a record and gives its name. `renamed` gives that of a saved one."""
        names = [renamed(record) if isinstance(record, str) else save(record) for record in self.records]
        return {"records": names, "outdated": list(self.outdated)}

    def before(self, batch_id: str) -> Ledger:
        """The ledger as it was before one of its batches."""
        return self._of_batches(self.base, list(takewhile(lambda other: other != batch_id, self.batches)))

    def with_batch(self, batch_id: str, record: Record) -> Ledger:
        """The ledger with a record for one more batch, or with a new record for one that it has."""
        return replace(self, batches={**self.batches, batch_id: record})

    def with_last(self, record: Record) -> Ledger:
        """The ledger with a record in place of its last."""
        return self.with_batch(list(self.batches)[-1], record) if self.batches else replace(self, base=record)

    def first_to_keep(self, keep: int) -> str | None:
        """The oldest of the `keep` latest batches, once those before it are due to be merged into the base."""
        excess = len(self.batches) - keep
        return list(self.batches)[excess] if excess > keep * _SLACK else None

    def since(self, batch_id: str, base: Record) -> Ledger:
        """The ledger of the batches from one on, given the base of all before it."""
        return self._of_batches(base, list(dropwhile(lambda other: other != batch_id, self.batches)))

    def _of_batches(self, base: str | Record, batch_ids: list[str]) -> Ledger:
        outdated = tuple(batch_id for batch_id in self.outdated if batch_id in batch_ids)
        return Ledger(base, {batch_id: self.batches[batch_id] for batch_id in batch_ids}, outdated)


def replay(records: Iterable[Record], rewriter: Rewriter, budget: Budget) -> ModelSet:
    """The model of a base and of the batches after it, in their sequence. It has a new journal.

    Batches are merged many at a time, unless they would crowd the memory or a pruning lies between them.
    """
    pending: list[ModelSet] = []
    with work_folders.recording() as made:
        for record in records:
            pending.append(record.model)
            held = sum(table.footprint for model in pending[1:] for table in model.tables if table.is_in_memory)
            if record.prune_below is not None or held > budget.rows:
                model = ModelSet.merged(pending, rewriter)
                if record.prune_below is not None:
                    model = model.pruned(record.prune_below, rewriter)
                pending = [model]
                for folder in made - model.work_folders:  # each holds a large key as it was at an earlier step
                    folder.remove()
    return ModelSet.merged(pending, rewriter)


def read_all(records: Iterable[Place | Record], budget: Budget, rewriter: Rewriter) -> Iterator[Record]:
    """Records, each read when it is due. The batches share the budget, if the rewriter can take tables in files."""
    listed = list(records)
    share = replace(budget, rows=budget.rows // len(listed)) if rewriter.can_store else budget
    for position, record in enumerate(listed):
        yield record if isinstance(record, Record) else Record.read(record, share if position else budget)


def _manifest_in(folder: Place) -> manifests.Manifest:
    manifest: manifests.Manifest = json.loads((folder / "manifest.json").read())
    manifests.check_seal(manifest)
    return manifest
