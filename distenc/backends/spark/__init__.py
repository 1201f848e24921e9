"""Spark, classic and Connect. Values come from the DataFrame API alone: no RDD, JVM handle or cache.

Ordered training values have two plans, between which `plans` chooses. Both cut the order into the same blocks, by
`shards` and `splits`.

    arrow_plan   runs the block scan on the executors, through `runner`. They need distenc
    sql          does the same with window functions. It also has every other fit, and all scoring
"""
