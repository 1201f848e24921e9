"""The SQL plan: fits, training values and scoring as Spark expressions, for executors that need nothing but Spark.

fits          a model, from one `aggregation` of all keys, which `gather` brings to the driver or to files
windows       ordered training values. This is the block scan once more, in window functions
lookup        values from fitted tables: by broadcast, or by the `join` of a table in files
"""
