"""Clusters whose workers share no disk, with all files in an S3 store."""

import numpy as np
import pyarrow as pa
import pytest

import distenc
from tests.support.apart import cluster_apart
from tests.support.oracle import assert_close

pytestmark = pytest.mark.cluster

#: So many rows make a file a piece of its own.
ROWS = 100_001


def shuffled_files(count):
    """Files that overlap in the order, so that each sends rows to every other."""
    random = np.random.default_rng(count)
    ids = np.split(random.permutation(count * ROWS), count)
    return [pa.table({"id": own, "k": random.integers(20_000, size=ROWS), "y": random.random(ROWS)}) for own in ids]


@pytest.mark.parametrize("engine", ["spark", "dask"])
def test_requests_grow_with_the_pieces_and_a_killed_worker_changes_no_value(engine, java, tmp_path):
    with cluster_apart(engine, tmp_path) as cluster:

        def run(files, **how):
            """The requests of a job's fit and write, after its values were checked."""
            cluster.write(len(files), files)
            written, steps = cluster.run(len(files), ["k"], **how)
            expected = distenc.CatBoostEncoder(["k"], "y", order_by="id").fit_transform(pa.concat_tables(files))
            assert written["id"].equals(expected["id"])
            assert_close(written["k_te"].to_numpy(), expected["k_te"].to_numpy())
            return steps["Fit"].requests + steps["Write"].requests

        few, many = (run(shuffled_files(count)) for count in (4, 8))
        folder = "/lake/work/" if engine == "spark" else "/lake"  # Dask's workers send each other their messages
        few, many = ([request for request in job if request.path.startswith(folder)] for job in (few, many))
        assert 0 < len(many) <= 2.3 * len(few)
        assert 0 < sum(request.size for request in many) <= 2.3 * sum(request.size for request in few)
        run(shuffled_files(4), kills=True)
        run(shuffled_files(4), as_frame=True)
        cluster.stop_driver()
        assert not cluster.store.glob("lake/work/*/*")
