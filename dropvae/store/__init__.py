"""Zarr layout, commits and locks."""
