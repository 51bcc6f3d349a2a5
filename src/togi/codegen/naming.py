"""Names for kernels that explain a profile, such as `conv_clip_k3x3x32_6x16`."""

import re

from togi.plan import Kernel, Nest
from togi.schedule import Schedule

_VIEWS = {"Transpose", "Reshape", "Squeeze", "Unsqueeze", "Flatten", "Identity"}
_MOST_OPERATORS = 6


def kernel_name(kernel: Kernel) -> str:
    """Lower-case letters, digits and underscores only, whatever the model's names hold."""
    operators = [origin.operator.rpartition(".")[2] for origin in kernel.origins]
    working = [operator for operator in operators if operator not in _VIEWS] or operators or ["copy"]
    return "_".join(re.sub("[^a-z0-9]", "", operator.lower()) for operator in working[:_MOST_OPERATORS])


def shape_name(nest: Nest, schedule: Schedule) -> str:
    """The output's extents, the reduction's, and the register tile."""
    parts = {
        "o": [axis.extent for axis in nest.axes],
        "k": [axis.extent for axis in nest.reduce_axes],
        "t": [step for axis in nest.axes if (step := schedule.step(axis.name)) > 1],
    }
    return (
        "_".join(letter + "x".join(map(str, sizes)) for letter, sizes in parts.items() if sizes) or "scalar"
    )
