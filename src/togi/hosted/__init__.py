"""Runs a model of which a part has no bounded native form: NumPy moves that data between native segments."""

from togi.hosted.model import HostedModel

__all__ = ["HostedModel"]
