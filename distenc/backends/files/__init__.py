"""`distenc.Files`: Parquet that each task reads and writes itself with Arrow, so that no row changes its form.

frame     the public class
table     the lazy table behind it: pieces, and the outputs that are added to them
backend   that table as a job takes it
engines   what runs the tasks. `threads` is one, and the runners of Dask and Spark each give another
"""
