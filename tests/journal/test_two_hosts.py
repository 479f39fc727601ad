"""After any mix of what operators do, every write is there once, and a replay changes no answer.

SEEDS=50 in the environment tries more mixes.
"""

import os
import random
from collections import Counter

import pytest

import recsys
from recsys.archive.export import Export
from recsys.changes import (
    Availability,
    DeleteProduct,
    MatchFeedback,
    ReplacementFeedback,
    SetFeedback,
    UpsertProduct,
)
from recsys.errors import UnknownIdError
from recsys_server.journal.files import back_up
from tests.journal.hosts import NOW, impressions_in, known_of, train

STEPS = {"write": 60, "sync": 6, "reload": 2, "restart": 2, "back_up": 2, "restore": 2}
STEPS |= {"export": 3, "retrain": 2, "roll_back": 3}


class Days:
    """Two hosts, and what they must have. With no store, each edits products of its own."""

    def __init__(self, hosts, tables, first_bundle, folder, seed):
        self.chance, self.hosts, self.folder = random.Random(seed), hosts, folder
        self.tables = self.exported = tables
        self.products = tables["products"]["product_id"].to_list()
        self.is_fleet = hosts[0].store is not None
        self.bundles, self.backups = [first_bundle], {}
        self.retailers = [None, *hosts[0].model.stock.retailer_ids]
        self.impressions, self.sets = Counter(), Counter()
        self.names, self.verdicts = {}, {}  # by product (None once deleted), and by offer
        self.written = []  # each change, with its host

    def own(self, host):
        side = 0 if self.is_fleet else self.hosts.index(host)
        return [*self.products[10 + 2 * side : 12 + 2 * side], f"new-{side}"]

    def write(self, host):
        chance, name = self.chance, f"e{len(self.written)}"
        product_id, price = chance.choice(self.own(host)), chance.choice([None, 1.5, 2.25])
        stable, client = chance.sample(self.products[:5], 2), f"client-{self.hosts.index(host)}"
        offer = recsys.Offer("the usual", chance.choice("ab"), merchant_id=client)
        available, retailer = chance.random() < 0.7, chance.choice(self.retailers)
        change = chance.choice(
            [
                UpsertProduct({"product_id": product_id, "name": f"Tea {name}", "price": price}),
                DeleteProduct(product_id),
                Availability(product_id, available, retailer, price),
                Availability(product_id, available, None, price),
                ReplacementFeedback(*stable, True, None, client, name, NOW),
                SetFeedback(name, stable, stable[:1], client, {}, NOW),
                MatchFeedback(offer, stable[0], True),
            ]
        )
        if self.is_fleet and isinstance(change, SetFeedback):
            # A set's age is counted in sets, so one that arrives late seems newer until a replay.
            for each in self.hosts * 2:
                each.sync()
        try:
            host.write(change)
        except UnknownIdError:
            return
        self.written.append((host, change))
        match change:
            case UpsertProduct():
                self.names[product_id] = f"Tea {name}"
            case DeleteProduct():
                self.names[product_id] = None
            case ReplacementFeedback():
                self.impressions[name] += 1
            case SetFeedback():
                self.sets[name] += 2
            case MatchFeedback():
                self.verdicts[client, offer.offer_id] = stable[0]

    def sync(self, host):
        host.sync()

    def reload(self, host):
        self.unchanged_by(host, host.model_host.reload)

    def restart(self, host):
        self.unchanged_by(host, host.restart)

    def back_up(self, host):
        self.backups[host] = self.folder / f"backup-{self.hosts.index(host)}"
        back_up(host.state, self.backups[host])

    def restore(self, host):
        if host in self.backups:
            self.unchanged_by(host, lambda: host.restore(self.backups[host]))

    def export(self, host):
        """Each host in turn, onto the tables from the one before. A fleet's are read together."""
        sources = [each.state for each in self.hosts] if self.is_fleet else [host.state]
        self.exported = Export(sources, self.exported).write(self.folder / "tables", "csv")

    def retrain(self, host):
        tables = self.chance.choice([self.tables, self.exported])
        events = self.chance.choice([[each.state for each in self.hosts], [host.state], []])
        self.bundles.append(self.folder / f"bundle-{len(self.bundles)}")
        train(self.bundles[-1], **tables, events=events)
        for each in self.hosts:
            each.serve(self.bundles[-1])

    def roll_back(self, host):
        host.serve(self.chance.choice(self.bundles))

    def unchanged_by(self, host, action):
        host.model_host.pull()
        before = self.answers(host)
        action()
        assert self.answers(host) == pytest.approx(before, abs=1e-4, nan_ok=True)

    def answers(self, host):
        model, found = host.model, {}
        for retailer in self.retailers:
            shelf = model.stock.shelf(retailer)
            for product_id in filter(host.has, self.own(host)):
                row = model.catalog.row(product_id)
                found[retailer, product_id] = shelf.prices[row] if shelf.allowed[row] else -1
        for client in ("client-0", "client-1"):
            request = recsys.ReplacementRequest(self.products[0], client_id=client, limit=100)
            (replaced,) = model.replacement.replace([request], explain=True)
            basket = recsys.SetRequest(self.products[:1], client, limit=3)
            (completed,) = model.selection.complete([basket], explain=True)
            for task, ranked in enumerate([replaced.substitutes, completed.suggestions]):
                for each in ranked:
                    figures = each.features | {"probability": each.probability}
                    found |= {(client, task, each.product_id, k): v for k, v in figures.items()}
            match = host.match(recsys.Offer("the usual", "a", merchant_id=client))
            found[client, "match", match.product_id] = match.probability
        return found

    def check(self):
        assert impressions_in(*(host.state for host in self.hosts)) == self.impressions
        tables = Export([host.state for host in self.hosts], self.exported).tables
        added = tables["impressions"].slice(len(self.tables["impressions"]))
        assert Counter(added["event_id"]) == self.impressions
        assert Counter(tables["sets"].slice(len(self.tables["sets"]))["set_id"]) == self.sets
        for host in self.hosts * 2 if self.is_fleet else ():
            host.sync()
        for host in self.hosts:
            self.check_host(host)

    def check_host(self, host):
        for product_id in self.names.keys() & self.own(host):
            name = host.model.product(product_id)["name"] if host.has(product_id) else None
            assert name == self.names[product_id]
        client = f"client-{self.hosts.index(host)}"
        for (merchant, offer_id), product_id in self.verdicts.items():
            if self.is_fleet or merchant == client:
                offer = recsys.Offer("the usual", offer_id, merchant_id=merchant)
                assert host.match(offer).product_id == product_id
        own = [type(change) for writer, change in self.written if writer is host]
        counts = (own.count(ReplacementFeedback), own.count(SetFeedback))
        assert known_of(host.model, client, self.products[0]) == counts


@pytest.mark.parametrize("seed", range(int(os.environ.get("SEEDS", 2))))
def test_every_write_is_there_once(new_host, tables, first_bundle, tmp_path, seed):
    store = tmp_path / "store" if seed % 2 else None
    hosts = [new_host(name, store=store) for name in ("first", "second")]
    days = Days(hosts, tables, first_bundle, tmp_path, seed)
    steps = [step for step, count in STEPS.items() for _ in range(count)]
    days.chance.shuffle(steps)
    for step in steps:
        getattr(days, step)(days.chance.choice(hosts))
        if step == "roll_back":
            days.check()
    days.check()
