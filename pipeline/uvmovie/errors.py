"""The exceptions that users see without a traceback."""


class InputError(ValueError):
    """Bad input. The message is one line that names the file or setting, the cause and the cure."""


class RunError(RuntimeError):
    """A run that failed for a reason other than its input. The message says where to look."""
