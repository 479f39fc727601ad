"""What each default plugin adds: the change in F1 or MRR@10 without it, and the noise."""

import argparse
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from time import process_time

import numpy as np

from benchmarks.ablations import slices
from benchmarks.ablations.poolers import with_poolers
from benchmarks.ablations.slices import Slice
from benchmarks.ablations.variants import SEEDS, Variant, without_plugins

_SLICES = {
    "selection": slices.selection,
    "replacement": slices.replacement,
    "matching": slices.matching,
}
_RESAMPLES = 200


def compared(data: Slice, variants: Iterator[Variant]) -> Iterator[tuple[str, str]]:
    """Each change with two standard errors, from resampled questions and from the seeds."""
    wholes = [outcomes for _, outcomes in islice(variants, len(SEEDS))]
    figures = [data.figure(each) for each in wholes]
    yield "nothing", f"{np.mean(figures):.4f} ± {2 * np.std(figures, ddof=1):.4f}"
    random, questions = np.random.default_rng(0), np.arange(len(data.groups))
    draws = random.poisson(size=(_RESAMPLES, data.groups.max() + 1))
    samples = [np.repeat(questions, counts[data.groups]) for counts in draws]
    for name, outcomes in variants:
        # Without a retriever the ensembler is the first seed's, so the seeds add no noise.
        others = wholes[:1] if name.startswith("retriever") else wholes
        change, *resampled = (
            data.figure(outcomes[rows]) - np.mean([data.figure(each[rows]) for each in others])
            for rows in (questions, *samples)
        )
        variance = np.var(resampled) + np.var(figures, ddof=1) * (len(others) > 1)
        noise = 2 * np.sqrt(variance)
        yield name, f"{change:+.4f} ± {noise:.4f}{' *' if abs(change) > noise else ''}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sets", nargs="*", help="such as selection or matching/shopee; else all")
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--add", nargs="+", default=[], help="more plugins, as scorer:NAME")
    parser.add_argument(
        "--together", nargs="+", action="append", default=[], help="plugins to also drop at once"
    )
    parser.add_argument("--poolers", action="store_true", help="compare selection's poolers")
    arguments = parser.parse_args()
    print("| Data | Without | Figure, or its change |\n|---|---|---|")
    for chosen in arguments.sets or (["selection"] if arguments.poolers else _SLICES):
        pipeline, _, name = chosen.partition("/")
        for folder in sorted((arguments.data / pipeline).glob(name or "*")):
            started, data = process_time(), _SLICES[pipeline](folder)
            variants = without_plugins(pipeline, data, arguments.add, arguments.together)
            for row in compared(data, with_poolers(data) if arguments.poolers else variants):
                print(f"| {pipeline}/{folder.name} | {' | '.join(row)} |", flush=True)
            print(f"| {pipeline}/{folder.name} | CPU seconds | {process_time() - started:.0f} |")


if __name__ == "__main__":
    main()
