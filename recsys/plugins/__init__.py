"""The contracts between the engine and its plugins. Authors import them from `recsys.api`."""
