"""The benchmark models: where each comes from, and its samples."""
