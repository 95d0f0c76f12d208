"""One module per suite, each with `run(settings, scratch_folder)` that gives a table."""
