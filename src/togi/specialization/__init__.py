"""From a model file and the shapes of its inputs to an artifact, through the cache where possible."""

from togi.specialization.specializer import Specializer

__all__ = ["Specializer"]
