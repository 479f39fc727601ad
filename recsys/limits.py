"""The largest inputs that are answered. Each is well above what a shop brings."""

MAX_TEXT_LENGTH = 2_000  # characters of a title, name or id
MAX_DESCRIPTION_LENGTH = 100_000
MAX_LIST_LENGTH = 5_000  # ids in a set, a cart or a list of exclusions
MAX_LIMIT = 1_000  # ranked products in one answer
MAX_FILLED_SIZE = 100  # items in a pre-filled or scored set
MAX_FILLED_SETS = 20
