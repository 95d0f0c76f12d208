"""Settings and preprocessing for particular execution providers."""
