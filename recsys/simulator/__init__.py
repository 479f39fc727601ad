"""An invented shop of any size, whose true matches and probabilities are known."""

from recsys.simulator.padding import look_alikes
from recsys.simulator.shop import Shop, simulate

__all__ = ["Shop", "look_alikes", "simulate"]
