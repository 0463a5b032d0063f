class TriageError(Exception):
    """A job could not be finished. The message says why, and what to do."""


class InputError(TriageError):
    """A file, setting or argument is wrong. The message names the place and the cause."""


class UnknownVerdict(InputError):
    """A word stands for none of the task's verdicts."""


class AccessDenied(InputError):
    """Whoever asks is not signed in, or lacks the role."""
