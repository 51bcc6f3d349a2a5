"""The words for a missing optional dependency."""

from typing import Literal

Extra = Literal["cluster", "cross", "gpu", "hub", "peers", "tune"]


def the_extra(name: Extra) -> str:
    """Follows "needs". Where togi is installed, pip adds to that copy. Every shell takes these quotes."""
    return f'the {name} extra: pip install "togi[{name}]"'
