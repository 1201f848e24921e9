"""Everything that lies in files: places in stores, large tables, saved models, and what earlier releases stored."""
