"""The one training loop."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from math import ceil
from typing import Any, Protocol

import torch

from recsys.api import track

Schedule = Callable[[int, int], float]  # from a step and the number of steps to a share of the rate


class Optimiser(Protocol):
    """What the loop needs of torch's optimisers, and of our own."""

    param_groups: list[dict[str, Any]]

    def zero_grad(self) -> None:
        """Forget the last step's gradients."""

    def step(self) -> Any:
        """Move the parameters against their gradients."""


@dataclass
class Validation:
    """`check` gets the share of the steps that is done, and returns whether to stop."""

    check: Callable[[float], bool]
    times: int  # evenly spread, with the last at the end


def warm_up_and_decay(step: int, steps: int) -> float:
    """Up in twenty steps, then straight down to nothing."""
    return min((step + 1) / 20, 1 - step / steps)


def hold_and_decay(step: int, steps: int) -> float:
    """Level for the first half, then straight down to nothing."""
    return min(1, 2 * (1 - step / steps))


def constant(step: int, steps: int) -> float:
    """The full rate throughout."""
    return 1


def minimise(
    losses: Iterator[torch.Tensor],
    optimiser: Optimiser,
    steps: int,
    schedule: Schedule,
    description: str,
    *,
    validation: Validation | None = None,
    share: float = 1.0,
) -> None:
    """Take a step on each loss, each of which is asked for after the step before.

    With `share`, stop that far through the schedule.
    """
    settings = optimiser.param_groups[0]
    full_rate = settings["lr"]
    for step, loss in zip(track(range(ceil(steps * share)), description), losses, strict=False):
        settings["lr"] = full_rate * schedule(step, steps)
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        is_due = validation and (steps - 1 - step) % ceil(steps / validation.times) == 0
        if validation and is_due and validation.check((step + 1) / steps):
            break
