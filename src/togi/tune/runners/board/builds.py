"""Describes a build of a whole model to `sources/loaded.c`."""

import math
from collections.abc import Iterator, Sequence

from togi.export.variant import Variant
from togi.runtime import abi
from togi.tensor import Program, Tensor
from togi.tensor.extent import reserved
from togi.tune.runners.board.driver import array_of, initializer


def entry_declarations(variant: Variant) -> Iterator[str]:
    yield f"run_function {variant.run};"
    if variant.parallel:
        yield f"serve_function {variant.serve};"


def build_initializer(program: Program, variant: Variant, weight_table: int) -> str:
    embedding, kernels = variant.embedding, len(variant.kernels)
    return initializer(
        run=variant.run,
        serve=variant.serve if variant.parallel else "NULL",
        weight_table=weight_table,
        kernels=kernels,
        shared_bytes=embedding.shared_bytes,
        scratch_bytes=embedding.scratch_bytes,
        shared_team_words=abi.team_words(kernels, 0),
        team_words_each=abi.counter_row_words(kernels),
        input_count=len(program.inputs),
        inputs=_places(program.inputs, embedding.inputs),
        results=_places(program.results, embedding.results),
    )


def _places(tensors: Sequence[Tensor], offsets: Sequence[int]) -> str:
    pairs = zip(tensors, offsets, strict=True)
    return array_of(
        "place", (initializer(offset=offset, bytes=reserved_bytes(tensor)) for tensor, offset in pairs)
    )


def reserved_shape(tensor: Tensor) -> list[int]:
    """An extent that depends on the data is given as its bound."""
    return [int(reserved(extent)) for extent in tensor.shape]


def reserved_bytes(tensor: Tensor) -> int:
    return math.prod(reserved_shape(tensor)) * tensor.dtype.itemsize
