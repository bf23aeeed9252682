"""One module a stage: plan tasks, run them, commit."""
