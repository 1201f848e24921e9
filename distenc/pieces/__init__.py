"""The steps of a job over pieces, free of any engine. They know a blueprint, and never a recipe or a model.

A *piece* is the rows that one task holds: a Dask partition, some row groups of Parquet, or a staged part of a Spark
frame. `routes.pieces` runs these steps in turn:

    survey, plan   learn where each piece lies in the order, and cut that into blocks and shards
    move           only if the pieces overlap in the order, deal the job's columns out anew
    summarize      add each piece's labels up into `cells`, and send those to buckets
    carry          in each bucket, give every cell what its rows see of other shards, and the driver the totals
    encode         give each piece's rows their values, starting from those carries

An engine supplies the `frames` and a `runner`. Scoring is in `lookups`, and sampling in `sample`.
"""
