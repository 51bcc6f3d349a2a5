"""Calls a user's function with a node's inputs and attributes, and names it in whatever goes wrong."""

import inspect
import traceback
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

from togi.errors import ModelError

_PACKAGE = Path(__file__).parents[1]


def with_attributes(
    function: Callable[..., Any], input_count: int, attributes: Mapping[str, Any]
) -> Callable[..., Any]:
    """A function of the inputs alone. The original gets the attributes that it has parameters for."""
    try:
        signature = inspect.signature(function)
    except ValueError:  # One that is written in C, such as np.sort, need not tell.
        return function
    parameters = list(signature.parameters.values())
    positional = [p for p in parameters if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]
    named = {p.name for p in parameters if p.kind in (p.KEYWORD_ONLY, p.POSITIONAL_OR_KEYWORD)}
    wanted = attributes.keys() if any(p.kind is p.VAR_KEYWORD for p in parameters) else named
    filled = {p.name for p in positional[:input_count]}
    given = {name: value for name, value in attributes.items() if name in wanted and name not in filled}
    try:
        signature.bind(*[None] * input_count, **given)
    except TypeError as error:
        raise ModelError(
            f"it has {input_count} input(s) and the attributes {sorted(attributes)}, "
            f"which do not fit {name_of(function)}{signature}: {error}"
        ) from None
    return partial(function, **given)


def name_of(function: Callable[..., Any]) -> str:
    return getattr(function, "__name__", type(function).__name__)


def describe_failure(function: Callable[..., Any], error: Exception) -> str:
    """With the last line of the user's file that ran, since the command line shows no traceback."""
    frames = traceback.extract_tb(error.__traceback__)
    outside = [frame for frame in frames if not Path(frame.filename).is_relative_to(_PACKAGE)]
    own = [frame for frame in outside if frame.filename == outside[0].filename]
    place = f" at {Path(own[-1].filename).name}:{own[-1].lineno}" if own else ""
    cause = f": {error}".removesuffix(".") if str(error) else ""
    return f"{name_of(function)} raised {type(error).__name__}{place}{cause}"
