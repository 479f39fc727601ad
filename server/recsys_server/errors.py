"""What the sidecar refuses, beyond the library's errors. Messages are shown as they are."""

from recsys.errors import JournalError, RecsysError


class StartError(RecsysError):
    """The sidecar cannot start with these settings."""


class JournalFullError(JournalError):
    """The journal cannot take a write."""


class JournalBusyError(JournalError):
    """Another program holds the journal's lock."""


class OverloadedError(RecsysError):
    """Too many calls of one sort are in progress."""


class DeadlineError(RecsysError):
    """The caller has stopped waiting."""


class DrainingError(RecsysError):
    """The sidecar is shutting down."""


class UnauthenticatedError(RecsysError):
    """The token is missing or wrong."""


class ForbiddenError(RecsysError):
    """The caller may not use this method."""
