"""From ranked candidates to a decision and its reason."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from recsys.answers import Decision
from recsys.compute.kernels import best_positions, column_numbers, kernel
from recsys.engine.batches import Ranking
from recsys.errors import ConfigError, choices
from recsys.matching.absence import Absence, chance_of_absence
from recsys.matching.queries import OfferQueries
from recsys.matching.settings import MatchingSettings
from recsys.matching.thresholds import untested_threshold

_OPENINGS: dict[Decision, str] = {
    "match": "matched by ",
    "review": "uncertain: ",
    "no_match": "no product: ",
    "unusable": "unusable: ",
}
_OF_PAIRS = ("unlike", "rejected", "manual_other", "rule_other")  # codes that only `score` gives


class Outcome(NamedTuple):
    """A decision, and why it was made."""

    decision: Decision
    code: str  # for programs
    cause: str  # for people

    @property
    def reason(self) -> str:
        """The whole of it, in words."""
        is_of_pair = self.code in _OF_PAIRS
        return ("not this product: " if is_of_pair else _OPENINGS[self.decision]) + self.cause


OUTCOMES = (
    Outcome("match", "text", "text"),
    Outcome("match", "manual", "a manual match"),
    Outcome("match", "rule", "a merchant's rule"),
    Outcome("review", "unsure", "below the probability needed for a match"),
    Outcome("review", "unfound", "no candidate is likely, but the catalog may have the product"),
    Outcome("review", "shared", "several products fit its identifier or name"),
    Outcome("review", "rule_timeout", "a merchant's rule took too long on this title"),
    Outcome("no_match", "unlikely", "none is likely"),
    Outcome("no_match", "manual_none", "a manual match says so"),
    Outcome("no_match", "rule_none", "a merchant's rule says so"),
    Outcome("no_match", "unlike", "it is unlikely"),
    Outcome("no_match", "rejected", "a person has rejected it"),
    Outcome("no_match", "manual_other", "a manual match names another"),
    Outcome("no_match", "rule_other", "a merchant's rule names another"),
    Outcome("unusable", "empty", "no text or known identifier"),
    Outcome("unusable", "too_long", "the title is too long"),
)
OUTCOME = column_numbers(each.code for each in OUTCOMES)  # positions in `Decider.outcomes`
PROOF, VETO = "proof:", "veto:"  # these codes go on with the feature's name
_FIRST_PROOF = len(OUTCOMES)
UNTESTED_PROOF = (99, 100)  # right of all: what a proof is taken to be worth before any labels
_TEXT, _IDENTIFIER = range(2)  # what a veto may give way to. An equal name is text.


class Decisions(NamedTuple):
    """A row per offer."""

    outcomes: np.ndarray  # positions in `Decider.outcomes`
    products: np.ndarray  # the best candidate, or -1
    probabilities: np.ndarray

    def overrule(self, offer: int, outcome: int, product: int) -> None:
        """Settle one offer for certain."""
        self.outcomes[offer], self.products[offer] = outcome, product
        self.probabilities[offer] = product >= 0

    def shortlists(self, ranking: Ranking, limit: int) -> tuple[np.ndarray, ...]:
        """Offsets, then the positions (or -1), rows and probabilities of each offer's best."""
        ranked = (*ranking.candidates, ranking.probabilities)
        return _shortlists(*ranked, self.products, self.probabilities, limit)


class Decided(NamedTuple):
    """A batch of offers at each stage."""

    queries: OfferQueries
    ranking: Ranking
    decisions: Decisions


class Decider:
    """Proofs first, then the probability against a threshold. A veto stops either."""

    saved = ("threshold", "worth", "verified", "overruled", "absence")

    def __init__(self, settings: MatchingSettings, features: Sequence[str]) -> None:
        self.settings, self.features = settings, tuple(features)
        self.proofs = _active(settings.proofs, features, "proofs")
        self.vetoes = _active(settings.vetoes, features, "vetoes")
        self._proof_columns = np.array([features.index(name) for name in self.proofs], np.int64)
        self._veto_columns = np.array([features.index(name) for name in self.vetoes], np.int64)
        self.outcomes = [
            *OUTCOMES,
            *(Outcome("match", PROOF + name, cause) for name, cause in self.proofs.items()),
            *(Outcome("review", VETO + name, cause) for name, cause in self.vetoes.items()),
        ]
        self.reset()

    def reset(self) -> None:
        """Forget what labels have shown."""
        self.threshold = untested_threshold(self.settings)
        self.verified = False  # whether labels were enough to show the precision
        # The chance that each proof is right; 0 for one that labels have discredited.
        self.worth: dict[str, float] = {}
        # The vetoes that give way to matches by text, and those that give way to identifiers.
        self.overruled: list[list[str]] = [[], []]
        self.absence = Absence()
        self.restored()

    def restored(self) -> None:
        """Lay out what was learned for the kernel."""
        untested = UNTESTED_PROOF[0] / UNTESTED_PROOF[1]
        worth = np.array([self.worth.get(name, untested) for name in self.proofs], float)
        is_text = np.isin(list(self.proofs), self.settings.doubted_proofs)
        standing = [[name not in names for name in self.vetoes] for names in self.overruled]
        proofs = (self._proof_columns, worth, np.where(is_text, _TEXT, _IDENTIFIER))
        self._guards = (*proofs, self._veto_columns, np.array(standing, bool))
        self._absence = (self.absence.table(self.features), float(self.absence.bias))

    def decide(
        self, ranking: Ranking, *, given: bool = False, threshold: float | None = None
    ) -> Decisions:
        """By the ranking alone, before rules and verdicts. With `given`, on first candidates."""
        (candidates, features, probabilities, _), settings = ranking, self.settings
        threshold = self.threshold if threshold is None else threshold
        levels = (threshold, settings.review_above, settings.no_match_above, settings.precision)
        ranked = (*candidates, features.values, probabilities)
        return Decisions(*_decide(*ranked, self._guards, self._absence, levels, given))

    def matched(self, decisions: Decisions) -> np.ndarray:
        """Whether each offer's decision is a match."""
        return np.array([each.decision == "match" for each in self.outcomes])[decisions.outcomes]

    def outcome_of_proof(self, name: str) -> int:
        """Its position in `outcomes`."""
        return _FIRST_PROOF + list(self.proofs).index(name)


def _active(reasons: Mapping[str, str], features: Sequence[str], setting: str) -> dict[str, str]:
    """Those that are turned on. `scorer.*` stands for its other features, each named at {}."""
    given = {name: reason for name, reason in reasons.items() if not name.endswith(".*")}
    for name in features:
        scorer, _, own = name.partition(".")
        given.setdefault(name, reasons.get(f"{scorer}.*", "").replace("{}", own.replace("_", " ")))
    active = {name: reason for name, reason in given.items() if reason}
    scorers = {name.partition(".")[0] for name in features}
    for name in active:
        scorer = name.partition(".")[0]
        if scorer not in scorers:
            advice = f'Add it, or turn this off with {setting} = {{ "{name}" = "" }}.'
            raise ConfigError(f"matching.{setting}: {name!r} needs the scorer {scorer!r}. {advice}")
        if name not in features:
            problem = f"no feature is named {name!r}. {choices(name, features)}"
            raise ConfigError(f"matching.{setting}: {problem}")
    return active


@kernel
def _decide(
    offsets: np.ndarray,
    items: np.ndarray,
    features: np.ndarray,
    probabilities: np.ndarray,
    guards: tuple,
    absence: tuple,
    levels: tuple,
    given: bool,
) -> tuple[np.ndarray, ...]:
    proofs, worth, grounds, vetoes, standing = guards
    threshold, review_above, no_match_above, precision = levels
    size = len(offsets) - 1
    outcomes, products = np.full(size, OUTCOME.unlikely, np.int32), np.full(size, -1, np.int32)
    chances = np.zeros(size, np.float32)
    for offer in range(size):
        start, end = offsets[offer], offsets[offer + 1]
        if start == end:
            continue
        best = start if given else start + np.argmax(probabilities[start:end])
        chance, ground = probabilities[best], _TEXT
        outcome = OUTCOME.text if chance >= threshold else OUTCOME.unsure
        if given and chance < review_above:
            outcome = OUTCOME.unlike
        elif chance < review_above:
            unfound = 1 - probabilities[start:end].sum()
            is_absent = unfound * chance_of_absence(features[best], *absence) >= no_match_above
            outcome = OUTCOME.unlikely if is_absent else OUTCOME.unfound
        for proof in range(len(proofs)):
            holder, share = _holder(start, end, features, proofs[proof], probabilities, vetoes)
            if holder >= 0 and worth[proof] > 0 and (holder == best or not given):
                best, chance = holder, max(worth[proof] * share, probabilities[holder])
                outcome = _FIRST_PROOF + proof if share >= precision else OUTCOME.shared
                ground = grounds[proof]
                break
        if outcome not in (OUTCOME.unlikely, OUTCOME.unlike):
            for veto in range(len(vetoes)):
                if standing[ground, veto] and features[best, vetoes[veto]] > 0:
                    outcome, chance = _FIRST_PROOF + len(proofs) + veto, probabilities[best]
                    break
        outcomes[offer], products[offer], chances[offer] = outcome, items[best], chance
    return outcomes, products, chances


@kernel
def _shortlists(
    offsets: np.ndarray,
    items: np.ndarray,
    probabilities: np.ndarray,
    chosen: np.ndarray,
    chances: np.ndarray,
    limit: int,
) -> tuple[np.ndarray, ...]:
    """The chosen product leads, and the others share no more than the chance that it leaves."""
    room = len(items) + len(chosen)
    positions, rows = np.full(room, -1, np.int64), np.empty(room, np.int32)
    listed, bounds, filled = np.empty(room, np.float32), np.zeros_like(offsets), 0
    for offer in range(len(chosen)):
        start, end, first = offsets[offer], offsets[offer + 1], filled
        if chosen[offer] >= 0 and limit:
            rows[first], listed[first] = chosen[offer], chances[offer]
            filled += 1
            for rank in best_positions(probabilities[start:end], end - start):
                position = start + rank
                if items[position] == chosen[offer]:
                    positions[first] = position
                elif filled < first + limit:
                    positions[filled], rows[filled] = position, items[position]
                    listed[filled] = min(probabilities[position], 1 - chances[offer])
                    filled += 1
        bounds[offer + 1] = filled
    return bounds, positions[:filled], rows[:filled], listed[:filled]


@kernel
def _holder(
    start: int,
    end: int,
    features: np.ndarray,
    proof: int,
    probabilities: np.ndarray,
    vetoes: np.ndarray,
) -> tuple[int, float]:
    """The likeliest candidate that has a proof, and its share of the odds of all that have it."""
    best, best_odds, total = -1, 0.0, 0.0
    for position in range(start, end):
        if features[position, proof] > 0:
            odds = probabilities[position] + 0.002  # text that fits none of them settles nothing
            for veto in vetoes:
                if features[position, veto] > 0:
                    odds *= 1e-6
                    break
            total += odds
            if odds > best_odds:
                best, best_odds = position, odds
    return best, best_odds / total
