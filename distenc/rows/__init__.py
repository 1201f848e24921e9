"""Work on rows that one process holds as Arrow columns: a whole frame in memory, or one task's part of a larger one."""
