"""A sidecar without its network, which starts in a moment, and things to ask of it."""

import gzip
import os
import shutil
from collections import Counter
from contextlib import suppress
from pathlib import Path

import numpy as np

import recsys
from recsys.archive.export import Export
from recsys.archive.journal_file import FILE
from recsys.archive.stores import open_store
from recsys.changes import ReplacementFeedback
from recsys_server.journal.archiver import Archiver
from recsys_server.journal.store import Journal
from recsys_server.runtime.bundles import Bundles
from recsys_server.runtime.host import ModelHost, Write

NOW = 1.79e9  # after the tables end, so that no event has faded
_BRIEF = {"steps": [5, 5]}
_PRIOR = {"least_labels": 10**6}  # which leaves the ensembler untrained
QUICK = {
    "matching": {"folds": 2, "made_up_offers": 50, "options": {"listwise": _PRIOR}},
    "replacement": {"options": {"listwise": _PRIOR, "tower": _BRIEF}},
    "selection": {"options": {"listwise": _PRIOR, "set-network": _BRIEF}},
}


def train(path, **arguments):
    """A bundle with the default plugins, trained as briefly as can be."""
    recsys.train(**arguments, config=QUICK).save(path)
    return path


class Host:
    def __init__(self, folder, bundle, store=None, limit=10_000):
        self.state, self.link = folder / "state", folder / "bundle"
        self.store, self.limit, self.model_host = store and open_store(store), limit, None
        self.state.mkdir(parents=True, exist_ok=True)
        if not self.link.exists():
            self.link.symlink_to(bundle)
        self.start()

    @property
    def model(self):
        return self.model_host.model

    @property
    def journal(self):
        return self.model_host.journal

    def start(self):
        archiver = Archiver(Journal(self.state, self.limit), self.store)
        self.model_host = ModelHost(Bundles(self.link, self.store, self.state), archiver)

    def stop(self, *, ship=False):
        """Without `ship`, as if it were killed."""
        if self.model_host:
            if ship:
                self.model_host.archiver.ship()
            self.model_host.journal.close()
        self.model_host = None

    def restart(self):
        self.stop()
        self.start()

    def restore(self, backup):
        self.stop(ship=True)
        shutil.copy(backup, self.state / FILE)
        self.start()

    def write(self, *changes, key=""):
        return self.model_host.write([Write(key, changes)], timeout=60)

    def serve(self, bundle):
        self.link.unlink()
        self.link.symlink_to(bundle)
        self.model_host.reload()

    def sync(self):
        self.model_host.pull()
        self.model_host.archiver.ship()
        self.model_host.archiver.erase()

    def has(self, product_id):
        return self.model.catalog.find(product_id) is not None

    def offers(self, product_id, retailer_id=None):
        return bool(self.model.stock.shelf(retailer_id).allowed[self.model.catalog.row(product_id)])

    def match(self, offer):
        return self.model.matching.match([offer])[0]


def impression(products, name, client_id=None):
    return ReplacementFeedback(*products[:2], True, None, client_id, name, NOW)


def impressions_in(*sources):
    """How often an export has each impression, by its name."""
    table = Export(sources).tables.get("impressions")
    return Counter([] if table is None else table["event_id"])


def known_of(model, client_id, product_id):
    """How many approvals and sets of a client the model's features count."""
    request = recsys.ReplacementRequest(product_id, client_id=client_id)
    (replaced,) = model.replacement.replace([request], explain=True)
    basket = recsys.SetRequest([product_id], client_id)
    (completed,) = model.selection.complete([basket], explain=True)
    approvals = replaced.substitutes[0].features.get("client-approvals.approvals", 0)
    sets = completed.suggestions[0].features.get("client-history.sets", 0)
    return tuple(round(float(np.expm1(np.nan_to_num(count)))) for count in (approvals, sets))


def files_holding(text, *folders):
    def content(path):
        with suppress(FileNotFoundError):  # a running sidecar tidies up
            return gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
        return b""

    walked = (each for folder in folders for each in os.walk(folder))  # it skips what has gone
    files = [Path(parent, name) for parent, _, names in walked for name in names]
    files = [path for path in files if path.is_file()]
    return [path for path in files if text.encode() in content(path)]
