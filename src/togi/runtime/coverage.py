"""Which calls an artifact can serve."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from togi.runtime.sizes import Sizes
from togi.specs import Array, TensorSpec


@dataclass(frozen=True)
class Coverage:
    inputs: tuple[TensorSpec, ...]
    sizes: Sizes | None
    pinned: Mapping[str, str]
    """The inputs that were compiled as constants, each with its bytes in hexadecimal."""

    def dimensions(self, inputs: Sequence[Array]) -> dict[str, int]:
        return {
            name: extent
            for spec, array in zip(self.inputs, inputs, strict=True)
            for name, extent in zip(spec.shape, array.shape, strict=False)
            if isinstance(name, str)
        }

    def unmet_condition(self, inputs: Sequence[Array]) -> str | None:
        """None if the artifact serves these inputs."""
        dimensions = self.dimensions(inputs)
        for spec, array in zip(self.inputs, inputs, strict=True):
            if array.shape != tuple(dimensions.get(n) if isinstance(n, str) else n for n in spec.shape):
                return f"'{spec.name}' has the shape ({', '.join(map(str, spec.shape))})"
            if spec.name in self.pinned and array.tobytes().hex() != self.pinned[spec.name]:
                values = np.frombuffer(bytes.fromhex(self.pinned[spec.name]), spec.dtype)
                return f"'{spec.name}' is {values.reshape(array.shape).tolist()}"
        if self.sizes is None:
            return None
        table = self.sizes.table(dimensions)
        return next((condition for entry, condition in self.sizes.assumptions if table[entry] < 0), None)
