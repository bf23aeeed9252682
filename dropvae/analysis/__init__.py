"""The science, from arrays to arrays."""
