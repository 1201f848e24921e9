"""Dask: statistics by partition, merged in a tree. It uses Dask's public interface alone."""
