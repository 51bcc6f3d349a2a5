"""Names for kernels that explain a profile, such as `conv_clip_o56x56x144_k3x3_t14x8`."""

import re

from togi.plan import Kernel, Nest, NestKernel
from togi.plan.choices import lengths
from togi.schedule import Schedule

_VIEWS = {"Transpose", "Reshape", "Squeeze", "Unsqueeze", "Flatten", "Identity"}
_MOST_OPERATORS = 4


def kernel_name(kernel: Kernel, shape: str) -> str:
    """Its first operators and then `shape`, in lower-case letters, digits and underscores."""
    operators = [origin.operator.rpartition(".")[2] for origin in kernel.origins]
    working = [operator for operator in operators if operator not in _VIEWS] or operators or ["copy"]
    words = [re.sub("[^a-z0-9]", "", operator.lower()) for operator in working[:_MOST_OPERATORS]]
    if isinstance(kernel, NestKernel) and len(kernel.nests) > 1:
        words.append(f"{'chain' if kernel.windows else 'block'}{len(kernel.nests)}")
    return "_".join([*words, shape])


def shape_name(nest: Nest, schedule: Schedule) -> str:
    """The output's extents, the reduction's, and the register tile. A free extent is `n`."""
    parts = {
        "o": lengths(nest.axes),
        "k": lengths(nest.reduce_axes),
        "t": "x".join(str(step) for axis in nest.axes if (step := schedule.step(axis.name)) > 1),
    }
    return "_".join(letter + sizes for letter, sizes in parts.items() if sizes) or "scalar"
