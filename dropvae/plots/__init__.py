"""Small summaries in, pictures out."""
