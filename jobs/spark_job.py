"""For spark-submit, which gives the master and the cluster's settings. It takes the arguments of `distenc`.

spark-submit --master spark://host:7077 --py-files distenc.zip spark_job.py fit --config flights.toml
"""

import sys

from distenc.cli import main

if __name__ == "__main__":
    main([*sys.argv[1:], "--engine", "spark"])
