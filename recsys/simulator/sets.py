"""Baskets and outfits: a theme gives the kinds, and a style and habits give the products."""

import numpy as np
import polars as pl

from recsys.simulator.catalog import FAMILY_SIZE, STYLES
from recsys.simulator.draws import NONE, Shelves, moments, numbered, take, weighted
from recsys.simulator.market import Market
from recsys.simulator.vocabulary import SEASONS, all_themes

_USUAL_THEME = 0.4
_SECOND_THEME = 0.4
_OPTIONAL_SLOT = 0.6
_REQUEST_WEIGHT = 0.15  # against 1 for each kind that is in season
_USUAL_STYLE = 0.5
_USUAL_PRODUCT = 0.3
_IN_STYLE = 0.85
_WITH_PARTNER = 0.55


def make_sets(market: Market, count: int, rng: np.random.Generator) -> pl.DataFrame:
    count = count if len(market.catalog) else 0
    timestamp = moments(count, rng)
    client = weighted(market.clients.activity, count, rng)
    season = seasons_of(timestamp)
    row, product = draw_sets(market, client, season, rng)
    requested = market.out_of_season(market.catalog["kind"][product], season[row])
    keep = market.keep_probability(client[row], product, season[row], requested)
    return pl.DataFrame(
        {
            "set_id": take(numbered("S", count), row),
            "product_id": take(market.catalog.listed["product_id"], product),
            "client_id": take(market.clients.ids, client[row]),
            "timestamp": timestamp.gather(row),
            "kept": rng.random(len(row)) < keep,
            "season": take(pl.Series(SEASONS), season[row]),
        }
    )


def seasons_of(timestamp: pl.Series) -> np.ndarray:
    return (timestamp.dt.month() % 12 // 3).to_numpy()


def draw_sets(
    market: Market, client: np.ndarray, season: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """One set per client, as (set number, product) pairs in order of set."""
    if not len(client):
        return np.zeros(0, int), np.zeros(0, int)
    row, kind = _draw_kinds(market, client, season, rng)
    product = _draw_products(market, client, row, kind, rng)

    # A partner takes the place of whatever else filled its slot.
    leads = (market.partners[product] != NONE) & (rng.random(len(row)) < _WITH_PARTNER)
    row = np.concatenate([row[leads], row])
    product = np.concatenate([market.partners[product[leads]], product])
    slots = _slot_numbers(market)
    _, firsts = np.unique(
        row * len(slots) + slots[market.catalog["kind"][product]], return_index=True
    )
    shuffled = firsts[np.argsort(row[firsts] + rng.random(len(firsts)) / 2)]
    return row[shuffled], product[shuffled]


def _slot_numbers(market: Market) -> np.ndarray:
    """A number for each kind, shared by the kinds that exclude each other."""
    heads = {name: slot[0] for theme in all_themes() for slot in theme.slots for name in slot}
    return np.unique([heads[kind.name] for kind in market.catalog.kinds], return_inverse=True)[1]


def _draw_kinds(
    market: Market, client: np.ndarray, season: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    count, kinds, themes = len(client), market.catalog.kinds, all_themes()
    numbers = {kind.name: number for number, kind in enumerate(kinds)}
    slots_of_theme = [
        [
            np.array([numbers[name] for name in slot if name in numbers])
            for slot in theme.slots
            if numbers.keys() & slot
        ]
        for theme in themes
    ]
    weights = np.array([theme.weight for theme in themes]) * [
        any(map(len, s)) for s in slots_of_theme
    ]
    mixed = np.array([theme.mixed for theme in themes])

    usual = weighted(weights, len(market.clients.habit), rng)[client]
    habitual = (client != NONE) & (rng.random(count) < _USUAL_THEME)
    first = np.where(habitual, usual, weighted(weights, count, rng))
    has_second = mixed[first] & (rng.random(count) < _SECOND_THEME)
    second = np.where(has_second, weighted(weights * mixed, count, rng), NONE)

    rows, drawn = [], []
    for theme, slots in enumerate(slots_of_theme):
        members = np.flatnonzero((first == theme) | (second == theme))
        for position, options in enumerate(slots):
            row = members if position < 2 else members[rng.random(len(members)) < _OPTIONAL_SLOT]
            kind = _fill_slot(market, options, season[row], rng)
            rows.append(row[kind != NONE])
            drawn.append(kind[kind != NONE])
    return np.concatenate(rows), np.concatenate(drawn)


def _fill_slot(
    market: Market, options: np.ndarray, season: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    on_request = np.array([market.catalog.kinds[option].on_request for option in options])
    kind = np.full(len(season), NONE)
    for number in range(len(SEASONS)):
        unsuitable = market.out_of_season(options, np.array(number))
        weights = np.where(unsuitable, _REQUEST_WEIGHT * on_request, 1.0)
        now = np.flatnonzero(season == number)
        kind[now] = np.append(options, NONE)[weighted(weights, len(now), rng)]
    return kind


def _draw_products(
    market: Market, client: np.ndarray, row: np.ndarray, kind: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    catalog, count = market.catalog, len(row)
    own_style = (client != NONE) & (rng.random(len(client)) < _USUAL_STYLE)
    style = np.where(
        own_style, market.clients.style[client], rng.integers(STYLES, size=len(client))
    )
    by_style = Shelves(catalog["kind"] * STYLES + catalog["style"], catalog["popularity"])
    product = by_style.draw(kind * STYLES + style[row], rng)

    free = (product == NONE) | (rng.random(count) > _IN_STYLE)
    product[free] = Shelves(catalog["kind"], catalog["popularity"]).draw(kind[free], rng)

    repeat = (client[row] != NONE) & (rng.random(count) < _USUAL_PRODUCT)
    product[repeat] = _usual_products(market, client[row[repeat]], kind[repeat])
    return product


def _usual_products(market: Market, client: np.ndarray, kind: np.ndarray) -> np.ndarray:
    """The one product of a kind that a client buys again and again, from their favourite brand."""
    firsts, counts = market.catalog.national_brands()
    per_brand = FAMILY_SIZE * np.array([1 + each.has_models for each in market.catalog.kinds])[kind]
    favourite = market.clients.favourite[client, market.catalog["aisle"][firsts[kind]]]
    place = favourite * per_brand + market.clients.habit[client] // (kind + 1) % per_brand
    return firsts[kind] + place % counts[kind]
