"""The driver's side of a job: from a recipe to a model and training values. docs/architecture.md follows one.

memory            for a frame that one process holds. `tiles` and `matrices` are its fast ways for wide matrices
pieces            for any other frame. `totals` makes the model of what its tasks report
rewriting         merging and filtering large tables by an engine's tasks

The third route, Spark's SQL plan, is in `backends.spark.sql`.
"""
