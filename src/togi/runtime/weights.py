"""An artifact's weights: a table of offsets, and then a block for each nest.

The code finds every block through the table, so a block may as well lie in another artifact's memory.
"""

import itertools
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from togi.host import allocate_pages
from togi.runtime.abi import WORD_BYTES
from togi.runtime.artifact import Artifact
from togi.specs import Array

_ALIGNMENT = 64


def table_bytes(blocks: int) -> int:
    return -(-blocks * WORD_BYTES // _ALIGNMENT) * _ALIGNMENT


def blocks_in(weights: Array, sizes: Sequence[int]) -> tuple[Array, ...]:
    ends = np.cumsum([table_bytes(len(sizes)), *sizes])
    return tuple(weights[start:end] for start, end in itertools.pairwise(ends))


def allocate_weights(sizes: Sequence[int]) -> tuple[Array, tuple[Array, ...]]:
    """The memory with its table written, and the blocks in it, which are zeros."""
    weights = allocate_pages(table_bytes(len(sizes)) + sum(sizes))
    _table(weights, len(sizes))[:] = np.cumsum([table_bytes(len(sizes)), *sizes])[:-1]
    return weights, blocks_in(weights, sizes)


def sharing_weights(artifact: Artifact, others: Iterable[Artifact]) -> Artifact:
    """The artifact with no copy of its own of any block that one of `others` has."""
    offered: dict[int, dict[int, Array]] = defaultdict(dict)
    for block in (block for other in others for block in other.blocks if block.size):
        offered[block.size][block.ctypes.data] = block
    borrowed = [
        next((other for other in offered[block.size].values() if _equal(block, other)), None)
        for block in artifact.blocks
    ]
    return _rebuilt(artifact, borrowed) if any(block is not None for block in borrowed) else artifact


def self_contained(artifact: Artifact) -> Artifact:
    sizes = [block.size for block in artifact.blocks]
    whole = not sizes or artifact.weights.size == table_bytes(len(sizes)) + sum(sizes)
    return artifact if whole else _rebuilt(artifact, [None] * len(sizes))


def _rebuilt(artifact: Artifact, borrowed: Sequence[Array | None]) -> Artifact:
    pairs = list(zip(artifact.blocks, borrowed, strict=True))
    weights, own = allocate_weights([block.size if other is None else 0 for block, other in pairs])
    table, blocks = _table(weights, len(pairs)), list(own)
    for number, (block, other) in enumerate(pairs):
        if other is None:
            own[number][:] = block
        else:
            blocks[number], table[number] = other, other.ctypes.data - weights.ctypes.data
    return replace(artifact, weights=weights, blocks=tuple(blocks))


def _table(weights: Array, blocks: int) -> Array:
    return weights[: blocks * WORD_BYTES].view(np.int64)


def _equal(block: Array, other: Array) -> bool:
    """Most blocks of one size differ from the start, which spares reading the rest."""
    return np.array_equal(block[:4096], other[:4096]) and np.array_equal(block, other)
