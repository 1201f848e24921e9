"""For a Dask cluster, whose workers need distenc. It takes the arguments of `distenc`.

python dask_job.py fit --config flights.toml --scheduler tcp://host:8786
"""

import sys

from distenc.cli import main

if __name__ == "__main__":
    main([*sys.argv[1:], "--engine", "dask"])
