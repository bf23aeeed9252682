"""Timings, as ratios within one run. ``python -m benchmarks FOLDER`` prints the table."""
