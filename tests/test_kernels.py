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
