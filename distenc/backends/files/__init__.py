"""`distenc.Files`: Parquet that each task reads and writes itself with Arrow, so that no row changes its form.

frame        the public class
table        the lazy table behind it: partitions, and the outputs that are added to them
backend      that table as the block scan takes it
shuffle      how a job's columns move, and its outputs return, if the files overlap in the order
engines      what runs the tasks. `threads` is one, and the folders of Dask and Spark each have another
"""
