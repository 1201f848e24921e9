"""Users' data files: finding them, reading and writing Parquet with Arrow, and publishing an output safely."""
