"""The instructions that sum products of narrow integers, exactly, in 32 bits."""

from dataclasses import dataclass
from enum import Enum, auto

import numpy as np

from togi.specs import DType

_U8, _S8, _S16 = np.dtype(np.uint8), np.dtype(np.int8), np.dtype(np.int16)


class Form(Enum):
    LANES = auto()
    """Each 32-bit lane gets the sum of the products of its parts."""
    WIDENING = auto()
    """Each lane gets one product. It has no intrinsic, since LLVM recognises the widened multiplication."""
    HALVES = auto()
    """A scalar gets the products of two words' bytes, which are unpacked into halves for two instructions."""
    ACROSS = auto()
    """A scalar gets the products of two whole vectors."""


@dataclass(frozen=True)
class DotProduct:
    intrinsic: str
    left: DType
    right: DType
    accumulates: bool
    """Whether it adds to a running sum."""
    form: Form = Form.LANES

    @property
    def group(self) -> int:
        """The products in each sum."""
        return {Form.WIDENING: 1, Form.ACROSS: 16}.get(self.form, 4 // self.left.itemsize)

    @property
    def is_scalar(self) -> bool:
        return self.form in (Form.HALVES, Form.ACROSS)

    def takes(self, left: DType, right: DType) -> bool:
        return bool(np.can_cast(left, self.left) and np.can_cast(right, self.right))

    def suits(self, depth: int) -> bool:
        """A last group that is not full reads on past the sum's end, which is allowed for a word at most."""
        return self.group * self.left.itemsize <= 4 or depth % self.group == 0


WIDENING = DotProduct("", _S16, _S16, accumulates=True, form=Form.WIDENING)

ARM_DOT_PRODUCTS = {
    "i8mm": (DotProduct("llvm.aarch64.neon.usdot.v4i32.v16i8", _U8, _S8, accumulates=True),),
    "dotprod": (DotProduct("llvm.aarch64.neon.sdot.v4i32.v16i8", _S8, _S8, accumulates=True),),
    "neon": (WIDENING,),
    "mve.fp": (DotProduct("llvm.arm.mve.vmldava.v16i8", _S8, _S8, accumulates=True, form=Form.ACROSS),),
    "dsp": tuple(
        DotProduct("llvm.arm.smlad", left, _S8, accumulates=True, form=Form.HALVES) for left in (_U8, _S8)
    ),
}
"""By feature, the fastest first."""


def arm_dot_products(features: frozenset[str]) -> tuple[DotProduct, ...]:
    return tuple(dot for feature, dots in ARM_DOT_PRODUCTS.items() if feature in features for dot in dots)
