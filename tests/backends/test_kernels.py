"""The kernels compile wherever the package is."""

import os
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

import distenc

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
