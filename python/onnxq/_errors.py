"""What onnxq raises and warns with."""


class Error(Exception):
    """A failure whose message names the file, node or tensor, the rule broken and the fix."""


class UsageError(Error, ValueError):
    """The options contradict each other or are out of range."""


class BudgetError(Error):
    """No model meets the accuracy budget. The message says what was reached."""


class QuantizationWarning(UserWarning):
    """The job went on, but its result may not be what you want."""
