"""The words for dietary needs and alcoholic drinks, in the main European languages.

Case, accents, hyphens and spaces do not count, so each phrase is listed once.
"""

from collections.abc import Mapping, Sequence


def _list(text: str) -> tuple[str, ...]:
    return tuple(" ".join(phrase.split()) for phrase in text.split(","))


def _free_of(english: str, others: str, phrases: str) -> tuple[str, ...]:
    """The usual ways to say that something is absent, then the unusual ones."""
    in_english = "{} free, free from {}, free of {}, no {}, zero {}, 0% {}, without {}"
    in_others = """{} frei, {} vrij, {} fri, {} fritt, ohne {}, frei von {}, sans {}, sin {},
        libre de {}, senza {}, sem {}, zonder {}, utan {}, uden {}, uten {}, bez {}, zero {}"""
    return (
        *(form.format(word) for word in _list(english) for form in _list(in_english)),
        *(form.format(word) for word in _list(others) for form in _list(in_others)),
        *_list(phrases),
    )


DEFAULT_NEEDS: Mapping[str, Sequence[str]] = {
    "gluten-free": _free_of(
        "gluten, glutin, glutten",
        "gluten, glutine, glutenu",
        """GF, no added gluten, non gluten, gluten fre, glutn free, glut free, gluteeniton,
        bezglutenowy, bezglutenowa, bezglutenowe, coeliac, celiac""",
    ),
    "nut-free": _free_of(
        "nut, nuts, tree nut, tree nuts",
        "nuss, nüsse, noten, noix, fruits à coque, frutos secos, frutta a guscio, orzechów",
        "nötfri, nøddefri",
    ),
    # Its own need: a peanut-free bar may hold almonds, so it cannot stand in for a nut-free one.
    "peanut-free": _free_of(
        "peanut, peanuts",
        "erdnuss, erdnüsse, pinda, arachide, arachides, arachidi",
        "sin cacahuete",
    ),
    "dairy-free": _free_of(
        "dairy",
        "milch, zuivel, produits laitiers, lait, lácteos, leche, latticini, latte, leite, mleka",
        "non dairy, milk free, free from milk, dairy alternative, dairy alternatives, mjölkfri",
    ),
    "lactose-free": _free_of(
        "lactose", "lactose, laktose, laktos, lactosa, lattosio, laktozy", "lacto free, laktoositon"
    ),
    "sugar-free": _free_of(
        "sugar, sugars",
        """zucker, suiker, socker, sukker, sucre, sucres, azúcar, azúcares, zucchero, zuccheri,
        açúcar, açúcares, cukru""",
        "sugarless, sugar fr, sugar zero, sokeriton",
    ),
    "alcohol-free": _free_of(
        "alcohol, alc",
        "alcohol, alkohol, alcool, alcol, alkoholu",
        """non alcoholic, non alcohol, non alc, dealcoholised, dealcoholized, de alcoholised,
        de alcoholized, alcohol removed, alkoholfreies, alkoholfreier, alkoholfreie, alcoholvrije,
        analcolico, analcolica, analcolici, analcoliche, désalcoolisé, bezalkoholowe, alkoholiton,
        mocktail, mocktails, NA beer, NA lager""",
    ),
    "decaf": _free_of(
        "caffeine, caffein, caffiene",
        "koffein, caféine, cafeína, caffeina, kofeiny",
        """de caf, de caff, decafe, decaffeinated, decaffinated, decafeinated, non caffeinated,
        decaffeinate, decaffinate, decafinate, decafinated,
        uncaffeinated, décaféiné, entkoffeiniert, entkoffeinierter, descafeinado, descafeinada,
        decaffeinato, bezkofeinowa""",
    ),
    "vegan": _list(
        """vegans, plant based, vegane, veganer, veganes, vegano, vegana, veganos, veganas, vegani,
        végétalien, végétalienne, veganistisch, vegansk, wegański, wegańska, wegańskie"""
    ),
    "vegetarian": _list(
        """vegetarians, meat free, meatless, no meat, veggie burger, veggie burgers,
        veggie sausage, veggie sausages, veggie dogs, vegetarisch, vegetarische, vegetarischer,
        vegetarisches, végétarien, végétarienne, végétariens, vegetariano, vegetariana,
        vegetarianos, vegetarisk, wegetariański, wegetariańska, wegetariańskie, fleischlos,
        sans viande"""
    ),
    "halal": _list("halaal, hallal, helal, حلال"),
    "kosher": _list("koscher, kasher, casher, cacher, koosjer, koszerny, pareve, parve, כשר"),
}

DEFAULT_IMPLICATIONS: Mapping[str, Sequence[str]] = {
    "vegan": ("vegetarian", "dairy-free", "lactose-free"),
    "dairy-free": ("lactose-free",),
    "nut-free": ("peanut-free",),
}

ORGANIC = _list(
    """organic, organics, org, bio, biologique, biologisch, biologische, biologico, biologica,
    ecológico, ecológica, orgánico, orgánica, ökologisch, ekologisk, økologisk, ekologiczny"""
)

# Phrases that hold a claim's words and make no claim.
NOT_CLAIMS = _list(
    """kosher salt, kosher sea salt, kosher coarse, coarse kosher, kosher flake, kosher flakes,
    salt kosher, kosher style, vegetarian fed, vegetarian feed, vegetarian diet, no sugar added,
    no sugars added, zero sugar added, 0% sugar added, without sugar added, sans sucre ajouté,
    sans sucres ajoutés, sin azúcar añadido, sin azúcares añadidos, senza zuccheri aggiunti,
    senza zucchero aggiunto, sem açúcar adicionado, refined sugar free, added sugar free,
    ohne Zucker Zusatz, low and no alcohol, low or no alcohol, no alcohol and low, half decaf,
    bio oil, bio active, bio live"""
)
NOT_AFTER_FREE = _list("range, run, roaming, delivery, shipping, gift, sample")

NEGATIONS = _list(
    "not, non, no, unsuitable, maybe, almost, nicht, kein, keine, pas, niet, nao, nie, inte, ikke"
)
# May stand between a negation and its claim: "not suitable for vegans".
AFTER_NEGATION = _list(
    """suitable, for, certified, a, guaranteed, 100, %, fur, geeignet, apto, apta, para, adatto, a,
    ai, per, aux, adapte, geschikt, voor"""
)
DENIALS = _list("no, false, n, 0, nein, non, unknown, status unknown")  # end a tag: "vegan: no"

# What a label may list together as absent. Only the first are never there as a flavour.
ALLERGENS = _list("gluten, dairy, lactose, laktose, lactosa, glutine, lattosio, caffeine, alcohol")
INGREDIENTS = _list(
    """wheat, grain, egg, eggs, soy, soya, milk, tree nuts, tree nut, nut, nuts, peanut, peanuts,
    sugar, fat, yeast, corn, gmo, casein, sesame, zucker, milch, weizen, suiker, sucre, lait,
    azucar"""
)

FIZZY_DRINKS = _list("cola, coke, pepsi, soda, sodas, soft drink, soft drinks, tonic, ginger ale")

# These mean alcohol even on a shelf of soft drinks.
STRONG_DRINKS = _list(
    """alcoholic, lager, lagers, pilsner, pilsener, pils, IPA, pale ale, hefeweizen, vodka, vodkas,
    wodka, whisky, whiskey, whiskies, whiskeys, single malt, tequila, mezcal, cognac, armagnac,
    liqueur, liqueurs, liquor, liquors, likör, licor, licores, liquore, liquori, schnapps,
    vermouth, absinthe, grappa, ouzo, soju, prosecco, hard cider, hard seltzer, hard lemonade,
    hard kombucha, hard tea, hard iced tea, hard soda, hard root beer, hard ginger beer,
    hard ginger ale, spiked, alcopop, alcopops, red wine, white wine, rosé wine, sparkling wine,
    cabernet, sauvignon, merlot, chardonnay, pinot, shiraz, syrah, malbec, riesling, zinfandel,
    rioja, chianti, tempranillo, low alcohol, low and no alcohol, no and low alcohol, spirituosen,
    spiritueux, rotwein, weisswein"""
)
DRINKS = _list(
    """alcohol, alcool, alcools, alkohol, alcolici, alcoólicas, alcohólicas, alcoolisées, beer,
    beers, ale, ales, stout, porter, cider, ciders, wine, wines, champagne, champagnes, cava, brut,
    moscato, sherry, tawny port, ruby port, sake, mead, spirits, gin, gins, rum, rums, brandy,
    bourbon, scotch, amaretto, limoncello, sangria, shandy, radler, aperitif, aperitifs, cocktails,
    bier, biere, bieren, bières, cerveza, cervezas, cerveja, cervejas, birra, birre, piwo, piwa,
    wein, weine, wijn, wijnen, vin, vins, vino, vinos, vini, vinho, vinhos, wino, sekt, cidre,
    sidra, rhum, ginebra"""
)
# Name a shelf of alcohol, but not under produce or juice.
SOMETIMES_DRINKS = _list("cider, ciders, cocktails")
# Hold no alcohol even in a department of it, where a ginger beer or a soda may be a hard one.
MIXERS = _list(
    """soft drink, soft drinks, juice, juices, mixer, mixers, mixes, cocktail mix, cocktail mixes,
    cocktail mixers, energy drinks"""
)
SOFT_DRINKS = MIXERS + _list(
    """root beer, root beers, ginger beer, ginger beers, ginger ale, ginger ales, birch beer,
    butter beer, apple cider, sparkling cider, spiced cider, soda, sodas, nectars, water, waters,
    energy drink, sports drinks, kombucha, malt beverages"""
)
# A shelf that names one of these beside something else may hold anything.
GROCERIES = _list("food, foods, grocery, groceries, drink, drinks, beverage, beverages")
# After a drink's name these are what the product is (rum cake); before it, a flavour.
FLAVOURS = _list(
    """chocolate, chocolates, coffee, tea, teas, honey, caramel, toffee, fudge, cake, cakes,
    cookie, cookies, raisin, raisins, butter, candy, dessert, desserts, milk, nuts, salt, pepper,
    peppers, flavor, flavour, flavored, flavoured, mix, bread, bar, bars, grapes, mango, mangoes,
    tomatoes"""
)
FOODS = _list(
    """vinegar, vinegars, vinaigrette, vinaigre, vinagre, aceto, essig, sauce, sauces, salsa,
    marinade, dressing, dressings, gravy, glaze, glazed, mustard, ketchup, jelly, jam, jams, syrup,
    extract, essence, seasoning, spices, rub, yeast, batter, battered, braised, cheese, cheeses,
    cheddar, sausage, sausages, brats, bratwurst, salami, salame, ham, bacon, jerky, beef, pork,
    chicken, meat, meats, steak, fish, seafood, salmon, herring, shrimp, cod, mussels, egg, eggs,
    beans, soup, stew, risotto, pasta, penne, pizza, meals, chips, crisps, crackers, pretzels,
    biscuit, biscuits, ice cream, gelato, sorbet, yogurt, yoghurt, pudding, truffles, pralines,
    gums, gummies, bonnet, pate, mousse, pie, wings, fries, marinara, protein, powder, paste,
    bourbon vanilla, olives, onions, pickles, cereal, bakery, baking, snacks, dairy, frozen,
    produce, vegetables, canned goods, pantry, condiments, deli, breakfast"""
)
GOODS = _list(
    """glasses, glassware, flute, flutes, goblet, tumbler, mug, mugs, cups, opener, corkscrew,
    stopper, rack, racks, decanter, aerator, shaker, coaster, coasters, napkins, barware,
    accessories, fridge, fridges, refrigerator, appliances, electronics, phone, phones, camera,
    cameras, kitchen, kitchenware, homeware, furniture, household, cleaning, cleaner, laundry,
    detergent, candle, candles, book, books, toys, clothing, shirt, dress, shoes, socks, tape,
    sign, paint, beauty, cosmetics, makeup, lipstick, lip, nail, hair, shampoo, conditioner, soap,
    lotion, perfume, cologne, aftershave, deodorant, mouthwash, personal care, first aid, rubbing,
    isopropyl, ethyl, antiseptic, sanitizer, sanitiser, wipes, swabs, pads, vitamins, supplements,
    pet, pets, baby, wine glass, beer glass, champagne glass, pint glass, shot glass, dispenser,
    card, cards, sponge, glove, gloves, brush, cloth, glue, scissors, stationery, skin care,
    skincare, serum, moisturizer, moisturiser, fragrance, shoe, boots, sandals, leather, suede,
    handbag, wallet, belt, jacket, skirt, trousers, jeans, shorts, accessory, jewelry, jewellery,
    ring, earrings, necklace, bracelet, watch"""
)
