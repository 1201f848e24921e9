"""The number of this release. Spark's executors must have the same one as the driver."""

__version__ = "0.3.0"
