"""Names for kernels that explain a profile, such as `conv_clip_o56x56x144_k3x3_t14x8`."""

import re

from togi.plan import Kernel, Nest
from togi.schedule import Schedule

_VIEWS = {"Transpose", "Reshape", "Squeeze", "Unsqueeze", "Flatten", "Identity"}
_MOST_OPERATORS = 4


def kernel_name(kernel: Kernel, schedule: Schedule) -> str:
    """Its first operators and the shape of its last nest, in lower-case letters, digits and underscores."""
    operators = [origin.operator.rpartition(".")[2] for origin in kernel.origins]
    working = [operator for operator in operators if operator not in _VIEWS] or operators or ["copy"]
    words = [re.sub("[^a-z0-9]", "", operator.lower()) for operator in working[:_MOST_OPERATORS]]
    chain = [f"chain{len(kernel.nests)}"] if kernel.windows else []
    return "_".join([*words, *chain, shape_name(kernel.nests[-1], schedule)])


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
