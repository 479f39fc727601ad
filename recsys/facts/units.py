"""The units that sizes are written in, and their worth in each dimension's base unit."""

MASS, VOLUME, PACK, LENGTH, DATA, POWER, CHARGE, VOLTAGE = range(1, 9)
DIMENSIONS = 9

BASE_UNITS = {
    MASS: "g",
    VOLUME: "ml",
    PACK: "pieces",
    LENGTH: "mm",
    DATA: "GB",
    POWER: "W",
    CHARGE: "mAh",
    VOLTAGE: "V",
}
FLUID_OUNCE = 29.5735

UNITS: dict[int, dict[str, float]] = {
    MASS: {
        "mg мг": 0.001,
        "g gr gm gms gram grams gramm grammes г гр 克 กรัม": 1,
        "kg kgs kilo kilos kilogram kilograms кг 千克 公斤 กก": 1000,
        "oz ounce ounces": 28.3495,
        "lb lbs pound pounds": 453.592,
    },
    VOLUME: {
        "ml millilitre millilitres milliliter milliliters мл 毫升 มล": 1,
        "cl": 10,
        "dl": 100,
        "l lt ltr ltrs litre litres liter liters litro litros л 升 ลิตร": 1000,
        "floz fz": FLUID_OUNCE,
        "pt pint pints": 473.176,
        "qt quart quarts": 946.353,
        "gal ga gallon gallons": 3785.41,
    },
    PACK: {
        "pack packs pk pck ct count pc pcs piece pieces stk stuck шт er": 1,
        "bags rolls cans bottles tablets capsules pods sachets sheets bars": 1,
        "dozen doz": 12,
    },
    LENGTH: {
        "mm мм": 1,
        "cm см": 10,
        "m metre metres meter meters": 1000,
        "inch inches zoll": 25.4,
        "ft feet foot": 304.8,
    },
    DATA: {"mb мб": 0.001, "gb go гб": 1, "tb тб": 1000},
    POWER: {"w watt watts вт": 1, "kw": 1000},
    CHARGE: {"mah": 1, "ah": 1000},
    VOLTAGE: {"v volt volts": 1},
}
