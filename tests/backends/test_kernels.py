"""The kernels compile wherever the package is, and their hash table tells all values apart."""

import mmap
import os
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest

import distenc
from distenc import kernels
from tests.support.work import traced_peak

SCRIPT = """
import distenc, pandas
frame = pandas.DataFrame({"k": [1, 1, 2], "y": [1, 2, 4]})
print(distenc.__file__, distenc.MeanEncoder(["k"], "y").fit_transform(frame)["k_te"].tolist())
"""


@pytest.mark.parametrize("zipped", [False, True])
def test_kernels_run_where_no_cache_can_be_written(tmp_path, zipped):
    """Permissions do not bind root, so a file stands where each cache folder would go."""
    package, archive = Path(distenc.__file__).parent, tmp_path / "distenc.zip"
    with zipfile.ZipFile(archive, "w") as opened:
        for source in package.rglob("*.py"):
            opened.write(source, source.relative_to(package.parent))
        opened.writestr("distenc/kernels/__pycache__", "")
        opened.extractall(tmp_path / "unpacked")
    place, blocked = archive if zipped else tmp_path / "unpacked", str(archive / "home")
    environment = os.environ | {"PYTHONPATH": str(place), "HOME": blocked, "XDG_CACHE_HOME": blocked}
    environment.pop("NUMBA_CACHE_DIR", None)
    printed = subprocess.check_output([sys.executable, "-c", SCRIPT], env=environment, cwd=tmp_path, text=True)
    assert printed.strip() == f"{place / 'distenc' / '__init__.py'} [1.5, 1.5, 4.0]"


ONE_KERNEL = """
import resource, signal, sys
import numpy as np
from distenc import kernels
if "full" in sys.argv:
    signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (3000, 3000))  # the index fits, and the code does not
out = np.empty((1, 2))
kernels.gather(np.array([[5.0], [7.0]]), np.array([1, 0], np.int32), out)
print(out.tolist(), len(kernels.gather.stats.cache_hits))
"""


@pytest.mark.costly
def test_a_cache_that_is_full_or_truncated_only_costs_a_compilation(tmp_path):
    def hits(*arguments):
        environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}
        printed = subprocess.check_output([sys.executable, "-c", ONE_KERNEL, *arguments], env=environment, text=True)
        assert printed.startswith("[[7.0, 5.0]]")
        return int(printed.split()[-1])

    assert [hits("full"), hits()] == [0, 0]
    for pattern in ("*.nbc", "*.nbi"):
        (file,) = tmp_path.rglob(pattern)
        file.write_bytes(file.read_bytes()[:100])
        assert hits() == 0
    assert hits() == 1


USUAL_JOBS = """
import distenc, numpy, pandas, polars
from distenc.cli import main
random = numpy.random.default_rng(0)
frame = pandas.DataFrame({"k": random.integers(99, size=30_000).astype(str), "n": 1.5, "y": 1, "t": range(30_000)})
frame.to_parquet("in.parquet")
for rows in frame, frame.astype({"k": "category"}), polars.from_pandas(frame):
    for encoder in distenc.CatBoostEncoder(["k", "n"], "y"), distenc.TargetEncoder([("k", "n")], "y", fold_by="k"):
        encoder.fit_transform(rows)
        encoder.transform(rows)
main("fit in.parquet --model m --columns k,n --target y --order-by t --half-life 9 --output out".split())
"""


@pytest.mark.costly
def test_after_a_warm_up_the_usual_jobs_compile_nothing(tmp_path):
    def cached_after(*arguments):
        environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}
        subprocess.run([sys.executable, *arguments], env=environment, cwd=tmp_path, check=True)
        return sorted(file.name for file in tmp_path.rglob("*.nbc"))

    warmed = cached_after("-m", "distenc", "warm-up")
    assert warmed
    assert cached_after("-c", USUAL_JOBS) == warmed


@pytest.mark.parametrize("type_", [pa.string(), pa.large_string(), getattr(pa, "string_view", pa.string)()])
def test_texts_of_every_length_get_a_code_each(type_):
    """Each differs from others in a single byte, at any place, and there are more rows than are located at once."""
    texts = ["a" * length for length in range(70)]
    texts += [f"{text[:place]}b{text[place + 1 :]}" for text in texts for place in range(len(text))]
    rows = np.random.default_rng(0).choice(np.array([*texts, "\0", None], object), 70_000).tolist()
    column = pa.array(["left out", *rows], type_)[1:]
    index = kernels.Index([pa.large_string()])
    codes = index.add([column], len(rows))
    assert len(index) == len(set(rows))
    assert index.categories()[0].take(codes).to_pylist() == rows
    assert index.find([pa.array(["c" * 9, "a" * 9, None], type_)], 3).tolist() == [-1, codes[rows.index("a" * 9)], 0]


BEFORE_A_FORBIDDEN_PAGE = """
import ctypes, mmap
import numpy as np, pyarrow as pa
from distenc import kernels
memory = mmap.mmap(-1, 2 * mmap.PAGESIZE)
memory.write(b"a" * mmap.PAGESIZE)
start = ctypes.addressof(ctypes.c_char.from_buffer(memory))
assert not ctypes.CDLL(None).mprotect(ctypes.c_void_p(start + mmap.PAGESIZE), mmap.PAGESIZE, 0)
for gap in range(60):
    offsets = np.cumsum([0, *[20] * 200, 3, 0])
    data = pa.foreign_buffer(start + mmap.PAGESIZE - gap - int(offsets[-1]), int(offsets[-1]), memory)
    column = pa.Array.from_buffers(pa.large_string(), 202, [None, pa.py_buffer(offsets), data])
    index = kernels.Index([column.type])
    assert index.add([column], 202).tolist() == index.find([column], 202).tolist() == [1] * 200 + [2, 3]
"""


def test_text_that_ends_with_its_memory_is_not_read_past_that():
    subprocess.run([sys.executable, "-c", BEFORE_A_FORBIDDEN_PAGE], check=True)


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_a_tile_index_grows_and_keeps_its_codes(dtype):
    random = np.random.default_rng(0)
    values = np.array([np.nan, -np.nan, 0.0, -0.0, np.inf, *random.normal(size=700)], dtype)
    tile = values[random.integers([4, 130, 705], size=(8000, 3))]
    index, codes = kernels.TileIndex.of(tile)
    assert codes.max(axis=0).tolist() == [len(np.unique(column)) for column in tile.T]
    np.testing.assert_array_equal(np.take_along_axis(index.categories(), codes - 1, axis=0), tile)
    np.testing.assert_array_equal(kernels.TileIndex.of_categories(index.categories()).find(tile), codes)
    assert not index.find(np.full((1, 3), 12345.5, dtype)).any()
    assert kernels.TileIndex.of(tile[:800]) is None


@pytest.mark.parametrize("type_", [pa.large_string(), getattr(pa, "string_view", pa.string)()])
def test_a_slice_of_text_that_ends_with_a_page_is_not_copied_whole(type_):
    memory = mmap.mmap(-1, 1 << 22)
    offsets = pa.py_buffer(np.arange(0, len(memory) + 1, 16))
    whole = pa.Array.from_buffers(pa.large_string(), len(memory) // 16, [None, offsets, pa.py_buffer(memory)])
    if type_ != whole.type and pa.cpp_version_info.major >= 18:
        whole = whole.cast(type_)
    index = kernels.Index([pa.large_string()])
    assert index.add([whole[-2:]], 2).tolist() == [1, 1]
    assert traced_peak(lambda: index.find([whole[5:6]], 1)) < 100_000
