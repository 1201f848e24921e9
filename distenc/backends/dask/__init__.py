"""Dask frames, on any scheduler. This folder only runs tasks, and `routes.pieces` decides which."""
