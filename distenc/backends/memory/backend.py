"""What is common to the backends of frames in memory. `rows.fits` does the work."""

from __future__ import annotations

from abc import abstractmethod
from functools import cached_property
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from distenc.backends import Backend
from distenc.backends.queries import Queries, RowQueries
from distenc.model.model import Model
from distenc.model.training import OrderedFit
from distenc.rows import fits, validation
from distenc.rows.lookup import look_up
from distenc.rows.rows import Rows
from distenc.rows.terms import Outputs
from distenc.spec.recipe import Recipe
from distenc.spec.targets import Target

if TYPE_CHECKING:
    from distenc.datafiles.writers import Writer
    from distenc.rows.sampling import Sample


class MemoryBackend(Backend):
    """A frame that this process holds."""

    @abstractmethod
    def _read(self, threads: int) -> Rows:
        """The frame's rows, for work in so many threads."""

    @abstractmethod
    def _with_outputs(self, recipe: Recipe, outputs: Outputs, *, may_have_nulls: bool = True) -> Any:
        """A new frame, with the outputs after this one's columns."""

    @abstractmethod
    def _as_table(self) -> pa.Table:
        """All columns, as Arrow has them."""

    @cached_property
    def rows(self) -> Rows:
        return self._read(1 if self.in_task else pa.cpu_count())

    def text_examples(self, name: str) -> list[str]:
        return validation.text_examples(self.rows, name)

    def classes(self, target: Target) -> list[str]:
        return self.rows.classes(target)

    def fit(self, recipe: Recipe) -> Model:
        return fits.fit(self.rows, recipe)

    def fit_ordered(self, recipe: Recipe, history: Model | None, *, keeps_batch: bool = False) -> OrderedFit:
        model, outputs = fits.fit_ordered(self.rows, recipe, history, self.rewriter)
        return OrderedFit(model, self._with_outputs(recipe, outputs), self.rows.size)

    def fit_by_cell(self, recipe: Recipe) -> tuple[Model, Any]:
        model, outputs = fits.fit_by_cell(self.rows, recipe)
        return model, self._with_outputs(recipe, outputs)

    def score(self, model: Model) -> Any:
        recipe = model.recipe
        outputs = look_up(self.rows, recipe, model.lookups)
        may_have_nulls = "null" in (recipe.unseen, recipe.missing) or "variance" in recipe.kinds
        return self._with_outputs(recipe, outputs, may_have_nulls=may_have_nulls)

    def sample(self, recipe: Recipe, wanted: int) -> Sample:
        from distenc.rows.sampling import Sample  # which loads pandas

        return Sample.of_rows(self.rows, recipe, wanted)

    def queries(self) -> Queries:
        return RowQueries(lambda function, names: [function(self.rows)])

    def writer(self) -> Writer:
        from distenc.datafiles.writers import TableWriter  # which loads Parquet

        return TableWriter(self._as_table())
