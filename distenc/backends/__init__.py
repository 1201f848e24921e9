"""The contract between the encoders and an engine.

Each engine's folder has the same files: `scan` gives ordered training values, `lookup` gives values
from a table, `sample` draws rows, and `backend` puts them behind this contract. On Dask and Spark,
`aggregate` adds labels up by category, `arrivals` routes late ones, and `join` scores large keys.
"""

from __future__ import annotations

import sys
from abc import ABC, abstractmethod
from collections.abc import Hashable, Sequence
from importlib import import_module
from typing import TYPE_CHECKING, Any, ClassVar

import pyarrow as pa

from distenc.errors import InvalidTypeError
from distenc.model.model import Model
from distenc.spec.recipe import Recipe
from distenc.spec.targets import Target
from distenc.spec.timing import Timing
from distenc.storage import work_folders
from distenc.storage.places import Place
from distenc.storage.work_folders import WorkFolder

if TYPE_CHECKING:
    from distenc.rows.sampling import Sample

_ENGINES = [
    ("pandas", "DataFrame", "memory.on_pandas"),
    ("pyarrow", "Table", "memory.on_arrow"),
    ("pyarrow", "RecordBatch", "memory.on_arrow"),
    ("polars", "DataFrame", "memory.on_polars"),
    ("dask.dataframe", "DataFrame", "dask.backend"),
    ("pyspark.sql", "DataFrame", "spark.backend"),
    ("pyspark.sql.connect.dataframe", "DataFrame", "spark.backend"),
]


class Backend(ABC):
    """One frame, on its engine. Methods that return a frame add the recipe's outputs to this one."""

    ignores_case: ClassVar[bool] = False
    #: A sentence, with a space before it, on how a column may have become text on this engine.
    text_advice: ClassVar[str] = ""

    def __init__(self, frame: Any, *, in_task: bool = False) -> None:
        self.frame = frame
        #: Whether the frame is one partition of a larger job, which has its own parallelism.
        self.in_task = in_task

    @property
    def names(self) -> Sequence[Hashable]:
        return list(self.frame.columns)

    @abstractmethod
    def type_of(self, name: str) -> pa.DataType:
        """A column's type, or the null type if that is left to be checked when its values are read."""

    def check(self, recipe: Recipe, *, training_values: bool) -> None:  # noqa: B027
        """Refuse, without any work, a fit that this engine cannot do."""

    def work_folder(self) -> Place:
        """A new folder that this engine's workers can reach."""
        return work_folders.new(on_this_machine=True)

    def keeping_folders(self, result: Any, folders: set[WorkFolder]) -> Any:
        """The same result, made to keep these work folders while it is in use.

        An eager result needs none. Nor does Spark need this, as it ties a folder to each frame that reads from it.
        """
        return result

    @abstractmethod
    def some_text(self, name: str) -> list[str]:
        """About `SAMPLED_TEXTS` of a column's values, or none if it does not hold text."""

    @abstractmethod
    def count_dropped_labels(self, recipe: Recipe) -> int:
        """The number of rows that have a value in a target, but no `label_time`."""

    @abstractmethod
    def classes(self, target: Target, timing: Timing) -> list[str]:
        """The classes of its labels, or more than it may have. Nothing unless it is multiclass or text."""

    @abstractmethod
    def aggregate(self, recipe: Recipe) -> Model:
        """Fit, in one pass for all keys."""

    @abstractmethod
    def scan(self, recipe: Recipe, history: Model | None) -> tuple[Model, Any]:
        """Fit, and give ordered training values. Both continue from a history, which must be earlier."""

    @abstractmethod
    def look_up_cells(self, recipe: Recipe) -> tuple[Model, Any]:
        """Fit, and give out-of-fold or in-sample training values."""

    @abstractmethod
    def look_up(self, model: Model) -> Any:
        """Score."""

    @abstractmethod
    def sample(self, recipe: Recipe, wanted: int) -> Sample:
        """About so many of the labelled rows, or all if there are no more."""


def backend_for(frame: Any, *, in_task: bool = False) -> Backend:
    """Recognise a frame's engine without importing one: whoever made the frame already has."""
    for module, class_name, engine in _ENGINES:
        if isinstance(frame, getattr(sys.modules.get(module), class_name, ())):
            backend: Backend = import_module(f"{__name__}.{engine}").BACKEND(frame, in_task=in_task)
            return backend
    found = f"{type(frame).__module__}.{type(frame).__name__}"
    hint = " Call its collect() first." if type(frame).__name__ == "LazyFrame" else ""
    raise InvalidTypeError(f"Expected a pandas, Polars, Dask or Spark DataFrame, or an Arrow table, not {found}.{hint}")
