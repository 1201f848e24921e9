"""distenc beside its rivals. Run `python -m benchmarks --help`."""
