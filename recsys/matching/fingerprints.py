"""What a decision rested on, in one cell of the output, so that a later run can keep it."""

import json

import numpy as np
import polars as pl

from recsys.catalog.digests import row_digests
from recsys.compute.hashing import keys_of
from recsys.matching.matcher import Matcher
from recsys.matching.queries import OFFER_FIELDS

RIVALS = 4
FINGERPRINT = np.dtype(
    [
        ("offer", "<u8"),  # its columns and the settings, plus the `seals` of its decision
        ("basis", "<u4"),  # the catalog, the rules and the verdicts
        ("rivals", "<u2", RIVALS),  # the `marks` of its likeliest candidates; 0 is none
    ]
)
_PREFIX = "f"  # keeps a spreadsheet from reading it as a number
_DIGITS = 2 * FINGERPRINT.itemsize


def offer_digests(task: Matcher, offers: pl.DataFrame) -> np.ndarray:
    """Of all that is read of each offer, and of the settings that judge it."""
    settings = [task.settings.model_dump(mode="json", exclude={"rules"}), task.catalog.vocabulary]
    return row_digests(offers, (*OFFER_FIELDS, *task.catalog.reader.columns)) + _digest(settings)


def seals(answers: pl.DataFrame) -> np.ndarray:
    """Of each decision, so that one which was edited is not kept."""
    return row_digests(answers, ("decision", "candidate_id", "reason_code"))


def basis(task: Matcher) -> np.uint32:
    """A digest of the catalog, the rules and the verdicts. The caller holds the lock."""
    catalog, verdicts = task.catalog, task.verdicts
    said = (2 * verdicts.products.astype(np.int64) + verdicts.confirmed + 3).cumsum().sum()
    parts = (catalog.digests[catalog.alive].sum(), said, verdicts.filed.latest.keys.sum())
    rules = task.settings.model_dump(mode="json", include={"rules"})
    return np.uint32(_digest([*map(int, parts), rules]) >> np.uint64(32))


def product_digests(task: Matcher, rows: np.ndarray) -> np.ndarray:
    """A short digest of each product, which is never 0."""
    return (task.catalog.digests[rows] % 0xFFFF + 1).astype(np.uint16)


def encoded(fingerprints: np.ndarray) -> pl.Series:
    """As text."""
    digits = np.frombuffer(fingerprints.tobytes().hex().encode(), f"S{_DIGITS}")
    return _PREFIX + pl.Series(digits, dtype=pl.Binary).cast(pl.String)


def decoded(cells: pl.Series) -> np.ndarray:
    """From text. A cell that holds no fingerprint gives zeros."""
    digits = cells.str.extract(f"^{_PREFIX}([0-9a-f]{{{_DIGITS}}})$").fill_null("0" * _DIGITS)
    return np.frombuffer(bytearray.fromhex(digits.str.join().item()), FINGERPRINT)


def _digest(value: object) -> np.uint64:
    return keys_of([json.dumps(value, sort_keys=True, default=str)]).view(np.uint64)[0]
