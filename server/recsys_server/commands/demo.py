"""A first look: a simulated shop, trained on, served and asked over gRPC."""

from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from recsys.cli.display import say, show_table
from recsys.errors import RecsysError
from recsys_server.commands.processes import running_sidecar

if TYPE_CHECKING:
    import polars as pl

    from recsys.simulator import Shop
    from recsys_client import Client

_MARKER = "simulated.txt"
_HELD_OUT = 0.1


def demo(
    out: Annotated[Path, Option(help="For the tables, bundle and report.")] = Path("demo"),
) -> None:
    """Simulate a shop, train on it, start the sidecar and ask it all three questions.

    \b
    Example:
      recsys demo --out demo
    """
    import recsys
    from recsys.compute.progress import show_progress
    from recsys.simulator import simulate
    from recsys.training import require_train_extra
    from recsys_client import Client

    require_train_extra()
    _claim(out)
    shop = simulate()
    shop.write(out)
    say(f"Simulated a shop of {len(shop.products):,} products. Its five tables are in {out}.")
    learned, held_out = _split(shop)
    say("Training. The first run also compiles the kernels.")
    with show_progress():
        model = recsys.train(shop.products, assortment=shop.assortment, **learned)
        model.save(out / "bundle")
        recsys.evaluate(model, **held_out).write_report(out / "report.html")
    say("Asking the sidecar about rows that it was not trained on.\n")
    questions = _Questions(shop, held_out)
    with (
        TemporaryDirectory() as state,
        running_sidecar(out / "bundle", Path(state)) as address,
        Client(address) as client,
    ):
        questions.match(client)
        questions.replace(client)
        questions.complete(client)
    say(f"Open {out / 'report.html'} for the accuracy on this simulated data. To serve it, run:")
    say(f"  recsys serve {out / 'bundle'} --listen unix:/tmp/recsys.sock")


def _claim(folder: Path) -> None:
    """The demo writes a products.csv, so it must never run in a folder of someone's own files."""
    try:
        if folder.exists() and any(folder.iterdir()) and not (folder / _MARKER).exists():
            raise RecsysError(f"{folder} has other files in it. Name a new folder with --out.")
        folder.mkdir(parents=True, exist_ok=True)
        (folder / _MARKER).write_text("This data is simulated. `recsys demo` overwrites it.\n")
    except OSError as error:
        raise RecsysError(f"cannot write to {folder}: {error.strerror}") from None


def _split(shop: "Shop") -> tuple[dict[str, Any], dict[str, Any]]:
    """Each table of labels, cut into rows to learn from and rows to ask about."""
    learned, held_out = {}, {}
    for kind, key in {"offers": "offer_id", "impressions": "event_id", "sets": "set_id"}.items():
        table = getattr(shop, kind)
        keys = table[key].unique(maintain_order=True)
        is_late = table[key].is_in(keys.tail(int(_HELD_OUT * len(keys))).implode())
        learned[kind], held_out[kind] = table.filter(~is_late), table.filter(is_late)
    return learned, held_out


class _Questions:
    """A few held-out rows of each table, and what the sidecar says of them."""

    def __init__(self, shop: "Shop", tables: dict[str, "pl.DataFrame"]) -> None:
        from recsys.facts.reader import full_name

        self.tables = tables
        has_tags = shop.products["tags"].list.len() > 0  # these show the dietary rules at work
        self.tagged = shop.products["product_id"].filter(has_tags).to_list()
        columns = shop.products.select("product_id", "name", "brand", "size").iter_rows()
        self.names = {product_id: full_name(*parts) for product_id, *parts in columns}

    def match(self, client: "Client") -> None:
        from recsys_api.v1.matching_pb2 import DECISION_NO_MATCH, MatchOffersRequest, Offer

        offers = self.tables["offers"].head(8).select("offer_id", "title", "gtin").to_dicts()
        answer = client.match_offers(MatchOffersRequest(offers=[Offer(**each) for each in offers]))
        rows = []
        for offer, result in zip(offers, answer.results, strict=True):
            shown = "" if result.decision == DECISION_NO_MATCH else result.candidate_id
            rows.append((offer["title"], self.names.get(shown), result.probability, result.reason))
        show_table("Which product is this offer?", ["offer", "product", "chance", "decision"], rows)

    def replace(self, client: "Client") -> None:
        from recsys_api.v1.replacement_pb2 import GetReplacementsRequest

        sources = self.tables["impressions"].select("source_id", "retailer_id")
        sources = sources.filter(sources["source_id"].is_in(self.tagged))
        for source, retailer in sources.unique(maintain_order=True).head(2).iter_rows():
            request = GetReplacementsRequest(
                source_id=source, retailer_id=retailer, limit=3, explain=True
            )
            rows = [
                (
                    self.names[each.product_id],
                    each.probability,
                    f"{each.price_difference:+.2f}",
                    ", ".join(each.reasons),
                )
                for each in client.get_replacements(request).replacements
            ]
            title = f"What should replace {self.names[source]} at {retailer}?"
            show_table(title, ["substitute", "approval", "price", "why"], rows)

    def complete(self, client: "Client") -> None:
        from recsys_api.v1.selection_pb2 import CompleteSetRequest

        for items in self.tables["sets"].head(40).partition_by("set_id")[:2]:
            basket = items["product_id"].to_list()[:2]
            answer = client.complete_set(
                CompleteSetRequest(product_ids=basket, client_id=items["client_id"][0], limit=3)
            )
            rows = [(self.names[each.product_id], each.probability) for each in answer.suggestions]
            title = f"What goes with {' and '.join(self.names[each] for each in basket)}?"
            show_table(title, ["add", "chance"], rows)
