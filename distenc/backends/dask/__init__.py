"""Dask frames, on any scheduler. This folder runs tasks and moves rows, and `blocks.partitioned` decides which."""
