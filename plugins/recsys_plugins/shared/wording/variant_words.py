"""Words that tell a product from its variants and accessories, in the commoner languages."""

from functools import cache

import numpy as np

from recsys.api import normalise_all, terms_of
from recsys_plugins.shared.wording.pieces import add_piece, piece_set

# Each line is one colour. Shops disagree on the shades within a line.
COLOURS = (
    "black blk schwarz noir negro nero zwart svart preto czarny черный",
    "white wht weiss blanc blanco bianco wit vit branco bialy белый",
    "silver slv gry grey gray steel graphite silber grau argent gris plata argento grigio серый",
    "red rot rouge rojo rosso rood vermelho красный",
    "blue navy blau bleu azul blu blauw синий",
    "green grn grun vert verde groen зеленый",
    "yellow gelb jaune amarillo giallo geel желтый",
    "pink magenta rosa rose roze розовый",
    "purple violet lila morado viola",
    "gold golden oro dorado",
    "cyan",
    "brown braun marron marrone bruin",
)
# After a model's name, each names another model.
EDITIONS = ("plus", "pro professional", "max", "mini", "ultra", "lite", "xl")
ACCESSORIES = (
    "case cases cover covers sleeve pouch holster hulle tasche coque etui funda custodia чехол",
    "protector schutzfolie panzerglas",
    "charger ladegerat chargeur cargador",
    "strap armband",
    "holder halterung",
    "decal sticker",
)
FOR = "for fits compatible fur pour para voor для"
WITH = "with incl including includes and plus w mit und avec et con y met с"

COLOUR_BITS = (1 << len(COLOURS)) - 1
EDITION_BITS = (1 << len(EDITIONS)) - 1 << len(COLOURS)
ACCESSORY_BITS = (1 << len(ACCESSORIES)) - 1 << len(COLOURS) + len(EDITIONS)
FOR_BIT = 1 << len(COLOURS) + len(EDITIONS) + len(ACCESSORIES)
WITH_BIT = FOR_BIT << 1


@cache
def variant_words() -> np.ndarray:
    """A piece set from each of these words to the bits of the lines that it is on."""
    lines = terms_of(normalise_all([*COLOURS, *EDITIONS, *ACCESSORIES, FOR, WITH]), grams=False)
    words = piece_set()
    for line in range(lines.size):
        for word in lines.row(line).tolist():
            add_piece(words, word, 1 << line)
    return words
