"""Who gets which chunks of a part, from each state of its counter."""

import ctypes
from functools import cache

import numpy as np
import pytest

from togi import host
from togi.codegen import build_image
from togi.codegen.claims import own_chunks, stolen_chunks
from togi.codegen.loops import POINTER, WORD, Builder
from togi.targets import resolve_target

OWNER, THIEF = "owner", "thief"


@cache
def loops():
    """`name(counter, count, claims, most, busy)` notes the limits of each claim, and stops after `most`."""
    functions = []
    for name in OWNER, THIEF:
        builder = Builder([POINTER, WORD, POINTER, WORD, WORD])
        counter, count, claims, most, busy = builder.parameters
        made = builder.variable(builder.words("sub", most, most))
        stolen = stolen_chunks(builder, counter, count, builder.words("less", 0, busy))
        for claim in own_chunks(builder, counter, count) if name == OWNER else stolen:
            limits = (claim, builder.words("add", claim, 1)) if name == OWNER else claim
            row = builder.offset(claims, builder.get(made), 16)
            for column, limit in enumerate(limits):
                builder.do("store", builder.offset(row, column, 8), limit)
            builder.set(made, total := builder.words("add", builder.get(made), 1))
            builder.do("leave_if", builder.words("equal", total, most))
        functions.append(builder.finish(name, exported=True))
    image = build_image(functions, resolve_target("native"))
    return host.ExecutableMemory(image.code), image.symbols


class Part:
    def __init__(self, count, owner_may_be_busy=False):
        self.count, self.counter, self.busy = count, np.zeros(1, np.int64), owner_may_be_busy

    def claim(self, who, most=99):
        (code, symbols), claims = loops(), np.full((most, 2), -1, np.int64)
        function = ctypes.CFUNCTYPE(None, *[ctypes.c_int64] * 5)(code.address + symbols[who])
        function(self.counter.ctypes.data, self.count, claims.ctypes.data, most, self.busy)
        return [(begin, end) for begin, end in claims.tolist() if end >= 0]


def test_a_part_whose_owner_has_not_come_is_taken_whole():
    part = Part(5)
    assert part.claim(THIEF) == [(0, 5)]
    assert part.claim(OWNER) == part.claim(THIEF) == []


def test_an_owner_that_may_be_busy_elsewhere_is_left_half_at_a_time():
    assert Part(5, owner_may_be_busy=True).claim(THIEF) == [(2, 5), (1, 2), (0, 1)]


def test_a_thief_takes_halves_from_the_back_and_leaves_the_owner_its_next_chunk():
    part = Part(9)
    assert part.claim(OWNER, 1) == [(0, 1)]
    assert part.claim(THIEF) == [(5, 9), (3, 5), (2, 3)]
    assert part.claim(OWNER) == [(1, 2)]


@pytest.mark.parametrize("seed", range(20))
def test_each_chunk_is_claimed_once_in_any_order_of_turns(seed):
    random = np.random.default_rng(seed)
    part = Part(int(random.integers(1, 17)), owner_may_be_busy=seed % 2)
    claims = [claim for who in random.choice([OWNER, THIEF], 6) for claim in part.claim(who, 1)]
    chunks = [chunk for limits in claims + part.claim(OWNER) for chunk in range(*limits)]
    assert sorted(chunks) == list(range(part.count))
