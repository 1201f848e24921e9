"""Uses of a fit that need no frame: scoring one row, a SQL query, a table to read, a summary and a plot."""
