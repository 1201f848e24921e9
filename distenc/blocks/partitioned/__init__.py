"""Whole jobs on a frame whose partitions are numbered, and the same at every read, as those of Dask are.

The driver can then learn something of each partition, and bring each its own messages.
"""
