"""Writes the tiny bundle and journal that `test_stored.py` opens: python -m tests.stored.make

Run it when a format is released. Files of a released format are never made again.
"""

import json
import shutil
import tempfile
from contextlib import closing
from pathlib import Path

import recsys
from recsys.bundle.manifest import FORMAT_VERSION
from recsys.changes import (
    Availability,
    DeleteProduct,
    MatchFeedback,
    ReplacementFeedback,
    SetFeedback,
    UpsertProduct,
)
from recsys.simulator import simulate
from recsys_server.journal.store import Journal

ARCHIVE = Path(__file__).with_name(f"format-{FORMAT_VERSION}")  # .tar.xz: most of it is zeros


def answers(model, product_id):
    """What each pipeline ranks first about one product."""
    (match,) = model.matching.match([recsys.Offer(model.product(product_id)["name"])])
    (replaced,) = model.replacement.replace([recsys.ReplacementRequest(product_id)])
    (completed,) = model.selection.complete([recsys.SetRequest([product_id])])
    firsts = (replaced.substitutes[0].product_id, completed.suggestions[0].product_id)
    return [match.candidate_id, *firsts]


def make(folder):
    shop = simulate(products=60, offers=300, events=300, sets=200, retailers=2, clients=20)
    labels = {"offers": shop.offers, "impressions": shop.impressions, "sets": shop.sets}
    model = recsys.train(shop.products, assortment=shop.assortment, **labels)
    model.save(folder / "bundle")

    source, candidate = shop.impressions["source_id", "candidate_id"].row(0)
    deleted = next(each for each in model.catalog.ids if each not in (source, candidate))
    retailer = model.stock.retailer_ids[0]
    (folder / "state").mkdir()
    with closing(Journal(folder / "state", feedback_limit=10)) as journal:
        changes = [
            UpsertProduct({"product_id": "007", "name": "Lapsang tea", "tags": ["vegan"]}),
            Availability("007", True, retailer, 2.5),
            DeleteProduct(deleted),
            ReplacementFeedback(source, candidate, True, retailer, timestamp=1.7e9),
            MatchFeedback(recsys.Offer("the smoky one", "o1"), "007", confirmed=True),
            MatchFeedback(recsys.Offer("the other one", "o2"), "007", confirmed=False),
            SetFeedback("s1", ["007", source], ["007"], timestamp=1.7e9),
        ]
        journal.append(changes, ["feedback:stored"])
    facts = {"source": source, "deleted": deleted, "retailer": retailer}
    facts["answers"] = answers(model, source)
    (folder / "expected.json").write_text(json.dumps(facts, indent=1) + "\n")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        make(Path(scratch))
        print(shutil.make_archive(str(ARCHIVE), "xztar", scratch))
