"""Failures that need a message rather than a traceback."""


class BenchError(Exception):
    pass


class ModelUnavailable(BenchError):
    """A model could not be downloaded."""
