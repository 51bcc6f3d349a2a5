"""Threefry-2x32, the counter-based generator of Salmon et al., "Parallel random numbers: as easy as 1, 2, 3".

It adds, rotates and xors 32-bit words and nothing else, so it vectorises on every target.
"""

from togi.tensor import Expr

Words = tuple[Expr, Expr]
"""Two uint32."""

_ROTATIONS = (13, 15, 26, 6), (17, 29, 16, 24)
_KEY_PARITY = 0x1BD11BDA
_INJECTIONS = 5


def threefry(key: Words, counter: Words) -> Words:
    keys = (*key, key[0] ^ key[1] ^ _KEY_PARITY)
    first, second = counter[0] + keys[0], counter[1] + keys[1]
    for injection in range(1, _INJECTIONS + 1):
        for bits in _ROTATIONS[(injection - 1) % 2]:
            first = first + second
            second = ((second << bits) | (second >> 32 - bits)) ^ first
        first, second = first + keys[injection % 3], second + keys[(injection + 1) % 3] + injection
    return first, second
