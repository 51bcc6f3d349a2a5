"""How threads divide one task's chunks, when some cores are slower than others or late.

Each thread owns a part, and takes it chunk by chunk from the front, so that it keeps to the rows that are in
its cache. One that has finished takes half of what another has left, from the back. A part has one counter,
whose two halves count the claims at either end. A claim that overshoots gets less, or nothing.
"""

from collections.abc import Iterator

from togi.codegen.loops import WORD, Builder, Value, word

MOST_CHUNKS_PER_THREAD = 16
# With that many chunks, the claims of a thousand threads fit a word of 32 bits.
_BACK = 1 << 8


def own_chunks(builder: Builder, counter: Value, count: Value) -> Iterator[Value]:
    """Writes the owner's loop, and yields inside it with a chunk's number. The numbers count up from zero."""
    with builder.repeat():
        front, back = _ends(builder, builder.observe("atomic_add", WORD, counter, word(1)), count)
        builder.do("leave_if", builder.words("less_equal", back, front))
        yield front


def is_claimed_by_owner(builder: Builder, counter: Value) -> Value:
    claims = builder.observe("atomic_load", WORD, counter)
    return builder.words("less", 0, builder.words("and", claims, _BACK - 1))


def mark_claimed_by_owner(builder: Builder, counter: Value) -> None:
    """For a thread that has no part, whose counter nobody else reads."""
    builder.do("store", counter, word(1))


def stolen_chunks(
    builder: Builder, counter: Value, count: Value, owner_may_be_busy: Value
) -> Iterator[tuple[Value, Value]]:
    """Writes another thread's loop, and yields inside it with the limits of some chunks."""
    words = builder.words
    with builder.repeat():
        front, back = _ends(builder, builder.observe("atomic_load", WORD, counter), count)
        left = words("sub", back, front)
        # An owner that has begun will go on to the last chunk. One that has not is asleep, unless it is busy
        # with another task and may still come for its half.
        unbegun = builder.pure(
            "select", WORD, owner_may_be_busy, words("div", words("add", left, 1), 2), left
        )
        wanted = builder.pure("select", WORD, words("equal", front, 0), unbegun, words("div", left, 2))
        builder.do("leave_if", words("less_equal", wanted, 0))
        claimed = builder.observe("atomic_add", WORD, counter, words("mul", wanted, _BACK))
        front, back = _ends(builder, claimed, count)
        builder.do("leave_if", words("less_equal", back, front))
        yield words("max", words("sub", back, wanted), front), back


def _ends(builder: Builder, claims: Value, count: Value) -> tuple[Value, Value]:
    """Of the chunks that are left."""
    words = builder.words
    return words("and", claims, _BACK - 1), words("sub", count, words("div", claims, _BACK))
