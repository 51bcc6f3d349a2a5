"""Searches for faster schedules and algorithms. What is exported here is for users' sketch rules."""

from togi.tune.sketches import Kernel, Read, Sketch

__all__ = ["Kernel", "Read", "Sketch"]
