"""The dimensions that quantities measure. The units themselves are in vocabularies/units.toml."""

MASS, VOLUME, PACK, LENGTH, DATA, POWER, CHARGE, VOLTAGE, DOSE, ACTIVITY, SHARE = range(1, 12)
DIMENSIONS = 12

BASE_UNITS = {
    MASS: "g",
    VOLUME: "ml",
    PACK: "pieces",
    LENGTH: "mm",
    DATA: "GB",
    POWER: "W",
    CHARGE: "mAh",
    VOLTAGE: "V",
    DOSE: "mg",
    ACTIVITY: "IU",
    SHARE: "%",
}
