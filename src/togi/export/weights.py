"""Lays out the weights of all variants as one array, with one copy of each block."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from togi.errors import UnsupportedError
from togi.export.variant import Variant
from togi.runtime.weights import table_bytes
from togi.specs import Array

ALIGNMENT = 64
_MOST_BYTES = (2 << 30) - (64 << 20)
"""Code reaches its data by 32-bit offsets, and needs some of that range itself."""


@dataclass(frozen=True)
class Weights:
    data: Array
    tables: tuple[int, ...]
    """Where each variant's table of offsets starts."""


def gather_weights(variants: Sequence[Variant]) -> Weights:
    tables, end = [], 0
    for variant in variants:
        tables.append(end)
        end += table_bytes(len(variant.blocks))

    digests = [[hashlib.sha256(block.data).digest() for block in variant.blocks] for variant in variants]
    placed: dict[bytes, tuple[int, Array]] = {}
    for variant, own in zip(variants, digests, strict=True):
        for digest, block in zip(own, variant.blocks, strict=True):
            if digest not in placed:
                placed[digest] = end, block
                end += block.size  # which keeps the next one as aligned as it was

    if end > _MOST_BYTES:
        raise UnsupportedError(
            f"The weights take {end} bytes, and an export can hold {_MOST_BYTES}. "
            "Quantise the model, or export for fewer targets."
        )
    data = np.zeros(end, np.uint8)
    for start, block in placed.values():
        data[start : start + block.size] = block
    for table, own in zip(tables, digests, strict=True):
        offsets = np.array([placed[digest][0] - table for digest in own], "<i8")
        data[table : table + offsets.nbytes] = offsets.view(np.uint8)
    return Weights(data, tuple(tables))
