"""Jobs over many partitions, free of any engine. docs/architecture.md follows one from call to result.

The block scan gives ordered training values in four steps, each a module of plain functions:

    plan        cuts the order into blocks, and each block into shards
    summarize   adds a partition's labels up by key, category and shard
    carry       gives each shard the sums of all earlier blocks, and the driver the totals
    encode      walks a shard's rows, starting from those sums

`scan` runs the middle two on a `Runner`, which is all that an engine has to supply. Two kinds of job call it:

    partitioned   for an engine whose partitions are the same at every read, as on Dask. It plans the blocks itself
    sharded       for an engine that gives each row its shard by a query, as Spark does
"""
