"""Spark, classic and Connect. Values come from the DataFrame API alone: no RDD, JVM handle or cache.

`backend` and `plans` choose how a frame gets its training values. Users know the first two ways as the Arrow plan:

    staging    the frame is written to a work folder once, and those pieces go through the one job, on `runner`
    unstaged   the same steps on a cluster without a work folder, with Spark's shuffle between them
    sql        Spark's own aggregations, windows and joins, for executors without distenc. It also does all scoring
"""
