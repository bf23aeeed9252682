"""Pages that are one file and work offline."""
