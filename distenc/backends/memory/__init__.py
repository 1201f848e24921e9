"""Frames that one process holds. Each kind only says how its columns are read, and how outputs are added to it."""
