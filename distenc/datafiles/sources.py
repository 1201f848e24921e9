"""An input at a path, as `Files` and the command line both find it: a Delta table, or plain files."""

from __future__ import annotations

from collections.abc import Callable, Collection
from dataclasses import dataclass

import pyarrow as pa

from distenc.datafiles import folder_names, listing
from distenc.datafiles.delta_input import DeltaInput
from distenc.datafiles.pieces import ParquetInput
from distenc.storage.places import Place


@dataclass(frozen=True)
class Source:
    """An input whose files, or whose table's version, are fixed."""

    format: str
    #: None if only Spark can find it.
    place: Place | None = None
    #: Only for Parquet and CSV.
    files: tuple[Place, ...] = ()
    #: Only for a Delta table that the driver's Python can see.
    delta: DeltaInput | None = None

    @classmethod
    def of_files(cls, path: str, format_: str | None = None) -> Source:
        """The plain files at a path. Their format is by default that of the first one's name."""
        place = Place.of(path)
        files = listing.input_files(place, path)
        return cls(format_ or listing.format_of(files[0].name), place, tuple(files))

    def folder_texts(self, wanted: Collection[str]) -> pa.Table:
        """The columns that folder names hold, with a row for each file. The input's own path gives only wanted ones."""
        assert self.place is not None
        within = folder_names.texts_by_file(self.place, self.files)
        above = {
            name: pa.repeat(pa.scalar(value, pa.string()), len(self.files))
            for name, value in folder_names.values_in(self.place.path).items()
            if name in wanted
        }
        return pa.table(above | dict(zip(within.column_names, within.columns, strict=True)))

    def parquet(
        self,
        wanted: Collection[str],
        typed: Callable[[pa.Table], pa.Table] = folder_names.with_plain_types,
        type_of_blank: Callable[[pa.Field], pa.DataType] = lambda field: field.type,
    ) -> ParquetInput:
        """The input as one table. `typed` gives the `folder_texts` their types."""
        if self.delta:
            return self.delta.parquet()
        return ParquetInput.of(self.files, typed(self.folder_texts(wanted)), type_of_blank)
