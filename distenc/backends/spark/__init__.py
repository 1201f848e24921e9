"""Spark, classic and Connect. Values come from the DataFrame API alone: no RDD, JVM handle or cache.

`plans` chooses how a frame gets its training values:

    staging      the frame is written to a work folder once, and those pieces go through the one job, on `runner`
    arrow_plan   the same steps on a cluster without a work folder, with Spark's shuffle between them
    sql          Spark's own aggregations, windows and joins, for executors without distenc. It also does all scoring
"""
