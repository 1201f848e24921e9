"""What is common to the backends of frames in memory. `routes.memory` does the work."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from distenc.backends import Backend
from distenc.backends.queries import Queries, RowQueries
from distenc.model.model import Model
from distenc.model.sets import ModelSet
from distenc.model.training import Training
from distenc.routes import memory
from distenc.rows import validation
from distenc.rows.lookup import look_up
from distenc.rows.rows import Rows
from distenc.rows.terms import Outputs
from distenc.rows.thinning import Thinned
from distenc.spec.recipe import Recipe
from distenc.spec.recipe_sets import RecipeSet
from distenc.spec.targets import Target

if TYPE_CHECKING:
    from distenc.datafiles.writers import Writer
    from distenc.rows.sampling import Sample


class MemoryBackend(Backend):
    """A frame that this process holds."""

    @abstractmethod
    def _read(self, threads: int) -> Rows:
        """The frame's rows, for work in this number of threads."""

    @abstractmethod
    def _with_outputs(self, names: Sequence[str], outputs: Outputs, *, may_have_nulls: bool = True) -> Any:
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

    def fit(self, recipes: RecipeSet) -> list[Model]:
        return memory.fit(self.rows, recipes)

    def train(self, recipes: RecipeSet, history: ModelSet | None = None, *, keeps_batch: bool = False) -> Training:
        models, outputs = memory.train(self.rows, recipes, history, self.rewriter)
        return Training(models, self._with_outputs(recipes.outputs, outputs), self.rows.size)

    def train_thinned(self, recipes: RecipeSet, wanted: int) -> tuple[Sequence[Model], Thinned | None]:
        return memory.train_thinned(self.rows, recipes, wanted, self.rewriter)

    def score(self, model: ModelSet) -> Any:
        outputs = look_up(self.rows, model.blueprints, model.lookups)
        may_have_nulls = any(recipe.may_score_null for recipe in model.recipes)
        return self._with_outputs(model.blueprints.outputs, outputs, may_have_nulls=may_have_nulls)

    def sample(self, recipe: Recipe, wanted: int) -> Sample:
        from distenc.rows.sampling import Sample  # which loads pandas

        return Sample.of_rows(self.rows, recipe.blueprint, wanted)

    def queries(self) -> Queries:
        return RowQueries(lambda function, names: [function(self.rows)])

    def writer(self) -> Writer:
        from distenc.datafiles.writers import TableWriter  # which loads Parquet

        return TableWriter(self._as_table())
