"""Conformance checks for plugin authors. They work under any test runner."""

from recsys.testing.conformance import CHECKS, Conformance

__all__ = ["CHECKS", "Conformance"]
