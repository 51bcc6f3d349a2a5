"""The inputs on which a model is profiled."""

from collections.abc import Mapping, Sequence, Set
from dataclasses import replace
from typing import Any

import numpy as np

from togi.analyze.profile import Tensor
from togi.errors import InputError
from togi.seeded import seeded_inputs
from togi.specialization.shapes import describe_free_inputs, example_shape
from togi.specs import Array, TensorSpec, containers_of

_GIVE_SHAPES = "Give inputs with --input FILE, or fix their shapes with --shapes NAME=1x3x224x224."


def made_up_inputs(specs: Sequence[TensorSpec], unranked: Set[str]) -> dict[str, Array]:
    """Seeded values. Only a batch size is ever assumed."""
    if unranked:
        raise InputError(
            f"The model declares no shape for {', '.join(map(repr, sorted(unranked)))}. {_GIVE_SHAPES}"
        )
    specs = [spec for spec in specs if containers_of(spec)[:1] != ("optional",)]
    if odd := [repr(spec.name) for spec in specs if containers_of(spec) or spec.dtype.kind not in "biuf"]:
        raise InputError(f"No values can be made up for {', '.join(odd)}. Give them with --input FILE.")
    if free := [spec for spec in specs if not all(isinstance(extent, int) for extent in spec.shape[1:])]:
        raise InputError(f"The model has free dimensions: {describe_free_inputs(free)}. {_GIVE_SHAPES}")
    return seeded_inputs(replace(spec, shape=example_shape(spec)) for spec in specs)


def described(inputs: Mapping[str, Any]) -> list[Tensor]:
    return [
        Tensor(name, "string" if value.dtype.kind in "OU" else value.dtype.name, value.shape)
        for name, value in inputs.items()
        if isinstance(value, np.ndarray)
    ]
