"""Rows in memory. Dask partitions and Spark's Arrow batches run through this code too."""
