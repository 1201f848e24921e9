"""Each engine behind one interface, so that a test is written once.

A test states its rows as an Arrow table or a dict of lists. `frame` adds the column `row` and cuts
the rows into uneven partitions, one of them empty. `collect` brings a frame back, sorted by `row`.
"""

import contextlib
import itertools
import uuid

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest
from distributed import Client
from pyspark.sql import functions as F

import distenc
from distenc.datafiles import footers, pieces
from tests.support.lists import ListFrame
from tests.support.samples import numbered

NULLABLE = {pa.int64(): pd.Int64Dtype(), pa.uint64(): pd.UInt64Dtype(), pa.bool_(): pd.BooleanDtype()}


def to_pandas(table):
    columns = [column.to_pandas(types_mapper=NULLABLE.get if column.null_count else None) for column in table.columns]
    return pd.DataFrame(dict(zip(table.column_names, columns, strict=True)))


def stretches(rows, cuts):
    """The start and the stop of each partition."""
    cuts = [rows // 4, rows // 4, 2 * rows // 3] if cuts is None else cuts
    return list(itertools.pairwise([0, *cuts, rows]))


def from_parts(parts):
    with dask.config.set({"dataframe.convert-string": False}):
        return dd.from_delayed([dask.delayed(part) for part in parts], meta=parts[0].iloc[:0], verify_meta=False)


class Pandas:
    #: What an error in the data is, when a result is collected.
    lazy_error = distenc.DistencError

    def active(self):
        return contextlib.nullcontext()

    def frame(self, data, cuts=None):
        return to_pandas(numbered(data))

    def collect(self, frame):
        return frame.sort_values("row", ignore_index=True)

    def types(self, frame):
        """Each column's name, and that of its type."""
        return {name: str(type_) for name, type_ in dict(frame.dtypes).items()}

    def only(self, frame, row):
        return frame[frame["row"] == row]

    def train(self, encoder, data, cuts=None):
        return self.values(encoder, encoder.fit_transform(self.frame(data, cuts)))

    def score(self, encoder, data, cuts=None):
        return self.values(encoder, encoder.transform(self.frame(data, cuts)))

    def values(self, encoder, frame):
        """A row of values for each output, with NaN for null."""
        return self.collect(frame)[encoder.output_columns].to_numpy(float).T


class Arrow(Pandas):
    def frame(self, data, cuts=None):
        table = numbered(data)
        return pa.concat_tables(table[start:stop] for start, stop in stretches(len(table), cuts))

    def types(self, frame):
        return {field.name: str(field.type) for field in frame.schema}

    def only(self, frame, row):
        return frame[row : row + 1]

    def collect(self, frame):
        for name in frame.column_names:
            assert not (name.endswith("_te") and np.isnan(frame[name].drop_null()).any()), "Arrow's null is not NaN"
        return super().collect(to_pandas(frame))


class Polars(Arrow):
    def frame(self, data, cuts=None):
        return pl.from_arrow(super().frame(data, cuts), rechunk=False)

    def collect(self, frame):
        return super().collect(frame.cast({pl.Categorical: pl.String}).to_arrow())  # older Arrow refuses its codes

    def types(self, frame):
        return super().types(frame.to_arrow())


class Lists(Arrow):
    """The job over pieces without an engine."""

    def frame(self, data, cuts=None):
        table = numbered(data)
        return ListFrame([table[start:stop] for start, stop in stretches(len(table), cuts)])

    def types(self, frame):
        return super().types(frame.tables[0])

    def only(self, frame, row):
        return ListFrame([table.filter(pc.equal(table["row"], row)) for table in frame.tables])

    def collect(self, frame):
        return super().collect(pa.concat_tables(frame.tables))


class Files(Arrow):
    """`distenc.Files` on an engine. Each file is a partition, and its text is read as a dictionary."""

    def __init__(self, folder, engine=None):
        self.folder, self.engine = folder, engine

    @contextlib.contextmanager
    def active(self):
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(pieces, "ROWS_OF_SMALL_PIECES", -1)
            patch.setattr(footers, "FEWEST_ROWS_FOR_DICTIONARY", 5)
            yield

    def frame(self, data, cuts=None):
        table, folder = numbered(data), self.folder / uuid.uuid4().hex
        folder.mkdir()
        for part, (start, stop) in enumerate(stretches(len(table), cuts)):
            pq.write_table(table[start:stop], folder / f"{part}.parquet")
        return distenc.Files(folder, engine=self.engine)

    def types(self, frame):
        return super().types(frame.to_arrow())

    def only(self, frame, row):
        return super().only(frame.to_arrow(), row)

    def collect(self, frame):
        return super().collect(frame.to_arrow() if isinstance(frame, distenc.Files) else frame)


class Dask(Pandas):
    def __init__(self, scheduler):
        self.scheduler = scheduler

    def active(self):
        # A current client also makes Dask shuffle as it does on a cluster.
        return (
            self.scheduler.as_current()
            if isinstance(self.scheduler, Client)
            else dask.config.set(scheduler=self.scheduler)
        )

    def frame(self, data, cuts=None):
        whole = super().frame(data)
        return from_parts([whole.iloc[start:stop] for start, stop in stretches(len(whole), cuts)])

    def collect(self, frame):
        return super().collect(frame.compute())


@contextlib.contextmanager
def spark_settings(session, given):
    """Settings that hold only within the block, since all tests share the session."""
    before = {name: session.conf.get(name, None) for name in given}
    try:
        for name, value in given.items():
            session.conf.set(name, value)
        yield
    finally:
        for name, value in before.items():
            if value is None:
                session.conf.unset(name)
            else:
                session.conf.set(name, value)


#: What Spark has inferred for each Arrow schema. Inferring is a job, which Connect would run for every query.
_INFERRED = {}


class Spark(Pandas):
    lazy_error = Exception

    def __init__(self, session, folder, plan, ansi):
        self.session, self.folder, self.plan, self.ansi = session, folder, plan, ansi

    @contextlib.contextmanager
    def active(self):
        ansi = {"spark.sql.ansi.enabled": str(self.ansi).lower()}
        with spark_settings(self.session, ansi), distenc.set_options(spark_plan=self.plan):
            yield

    def frame(self, data, cuts=None):
        table, folder = numbered(data), self.folder / uuid.uuid4().hex
        stored = table.rename_columns([f"c{at}" for at in range(table.num_columns)])
        folder.mkdir()
        for part, (start, stop) in enumerate(stretches(len(table), cuts)):
            pq.write_table(stored[start:stop], folder / f"{part}.parquet")
        columns = [F.lit(None) if field.type == pa.null() else F.col(field.name) for field in stored.schema]
        if stored.schema not in _INFERRED:
            _INFERRED[stored.schema] = self.session.read.parquet(str(folder)).schema
        schema = _INFERRED[stored.schema]
        return self.session.read.schema(schema).parquet(str(folder)).select(*columns).toDF(*table.column_names)

    def collect(self, frame):
        return super().collect(pd.DataFrame(map(tuple, frame.collect()), columns=frame.columns, dtype=object))

    def values(self, encoder, frame):
        collected = self.collect(frame)[encoder.output_columns]
        assert not any(value != value for value in collected.to_numpy().flat), "Spark's null is not NaN"
        return collected.to_numpy(float).T
