"""The mistakes a user can make. Their messages are written to be shown as they are."""

from collections.abc import Iterable
from difflib import get_close_matches


class RecsysError(Exception):
    """Base of every error whose message names a cause that the user can fix."""


class TableError(RecsysError):
    """An input table cannot be read or is inconsistent, or an output cannot be written."""


class ConfigError(RecsysError):
    """A preset, plugin name or option is wrong."""


class BundleError(RecsysError):
    """A bundle is missing, damaged or from a newer release."""


class ArchiveError(RecsysError):
    """A file of an archive is damaged or from a newer release, or there is no archive."""


class StoreError(ArchiveError):
    """A store cannot be reached just now."""


class JournalError(RecsysError):
    """A sidecar's journal is missing, damaged or from a newer release."""


class NotTrainedError(RecsysError):
    """The bundle lacks the pipeline or model that a request needs."""


class RequestError(RecsysError):
    """One field of a request is invalid."""

    def __init__(self, field: str, problem: str) -> None:
        super().__init__(field, problem)
        self.field = field
        self.problem = problem

    def __str__(self) -> str:
        return f"{self.field}: {self.problem}"


class UnknownIdError(RequestError):
    """A request names a product or retailer that the bundle does not have."""


class PluginError(RecsysError):
    """A plugin raised or broke its contract. What it raised is the cause, not in the message."""


def choices(wrong: str, right: Iterable[str]) -> str:
    """The end of a message about a misspelt name: the nearest name, then all of them."""
    names = sorted(right)
    nearest = get_close_matches(wrong, names, n=1)
    hint = f"Did you mean {nearest[0]!r}? " if nearest else ""
    return f"{hint}Choose from: {', '.join(names) or '(none)'}."
