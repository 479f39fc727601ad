"""Plugins that misbehave when a file in the folder named by FAULTS tells them to."""

import os
import time
from pathlib import Path

import numpy as np

from recsys.api import Filter, Scorer, hookimpl


def told(fault):
    return "FAULTS" in os.environ and Path(os.environ["FAULTS"], fault).exists()


class Moody(Scorer):
    name = "moody"
    features = ("mood",)

    def index(self, rows, products):
        if "Poison" in products["name"]:
            raise ValueError("private words")

    def score(self, queries, candidates):
        while told(f"{self.context.pipeline}-hangs"):
            time.sleep(0.005)
        if told(f"{self.label}-raises"):
            raise ValueError("private words")
        return np.zeros((len(candidates.items) + told(f"{self.label}-miscounts"), 1))


class Spare(Moody):
    name = "spare"


class Gate(Filter):
    name = "gate"

    def keep(self, queries, candidates):
        if told("gate-raises"):
            raise ValueError("private words")
        return np.ones(len(candidates.items), bool)


@hookimpl
def recsys_scorers():
    return [Moody, Spare]


@hookimpl
def recsys_filters():
    return [Gate]
