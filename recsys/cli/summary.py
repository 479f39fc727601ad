"""The lines that end a run of `recsys match`."""

from recsys.cli.display import say, show_table
from recsys.matching.summary import MatchSummary, changes_of, merchants_of

_MOST_MERCHANTS = 5


def show_summary(summary: MatchSummary) -> None:
    """Each decision's share, and what has changed since the previous run."""
    total = max(summary.counts.total(), 1)
    shares = [f"{name} {count:,} ({count / total:.1%})" for name, count in summary.counts.items()]
    say(f"Decisions: {', '.join(shares)}.")
    if summary.previous is None:
        return
    offers = summary.compared()
    changed, new, gone = (
        offers["changed"].sum(),
        *offers.select("before", "now").null_count().row(0),
    )
    say(
        f"Since the previous run: {changed:,} decisions changed ({changed / total:.1%}), "
        f"{new:,} offers are new and {gone:,} are gone."
    )
    if changed:
        rows = [
            (before, "match, to another product" if now == before else now, f"{count:,}")
            for before, now, count in changes_of(offers).iter_rows()
        ]
        show_table("What changed", ["before", "now", "offers"], rows)
    if len(merchants := merchants_of(offers).head(_MOST_MERCHANTS)):
        header = ["merchant", "changed", "new", "gone", "matched before", "matched now"]
        cells = [
            (*row[:-2], *("" if share is None else f"{share:.1%}" for share in row[-2:]))
            for row in merchants.iter_rows()
        ]
        show_table("The merchants that moved most", header, cells)
