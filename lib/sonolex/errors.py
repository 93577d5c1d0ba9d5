"""The failures that are reported as a message, without a traceback."""


class InputError(Exception):
    """A file, folder or setting that the user has to mend."""


class NotRun(Exception):
    """A step that the data or weights at hand do not allow. The study goes on without it."""


class StudyError(Exception):
    """A job or notebook that failed."""


class MissingExtra(InputError, ImportError):
    """The study's libraries are not installed."""
