"""Dask clients and Slurm."""
