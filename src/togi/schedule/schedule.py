"""How a nest's loops are run, as plain data that can be printed, hashed, stored and searched."""

import re
from dataclasses import dataclass

_LOOP = r"[a-z][0-9]{1,3}(?::[1-9][0-9]{0,8})?"
_LOOPS = rf"(?:{_LOOP}(?: {_LOOP})*)?"
_TEXT = re.compile(
    rf"(?:blocks\((?P<blocks>{_LOOPS})\) )?loops\((?P<loops>{_LOOPS})\)"
    + "".join(rf"(?: {role}\((?P<{role}>\w+)\))?" for role in ("vector", "window", "parallel", "mixed"))
    + r"(?: dot\((?P<group>[0-9]{1,3})\))?(?P<prefetch> prefetch)?"
)


@dataclass(frozen=True)
class Loop:
    axis: str
    step: int = 1

    def __str__(self) -> str:
        return self.axis if self.step == 1 else f"{self.axis}:{self.step}"


@dataclass(frozen=True)
class Schedule:
    loops: tuple[Loop, ...]
    """One for each axis, outermost first, reduction axes last. One step of them all is the register tile."""
    vector: str | None = None
    """The axis that runs along the lanes. Its step is a whole number of vectors."""
    parallel: str | None = None
    """The output axis that threads share."""
    window: str | None = None
    """A reduction axis whose steps within the tile share their loads, at the price of holding its weights."""
    group: int = 1
    """How many steps of the last reduction axis one dot-product instruction takes. It divides that step."""
    blocks: tuple[Loop, ...] = ()
    """Cache blocking: further loops outside the rest, whose steps are whole numbers of tiles."""
    prefetch: bool = False
    """Whether to fetch the weights of the vector axis's next step while this one is computed."""
    mixed: str | None = None
    """An output axis that ends in several tiles that are one short, and not in a single very short one."""

    def step(self, axis: str | None) -> int:
        return next((loop.step for loop in self.loops if loop.axis == axis), 1)

    def __str__(self) -> str:
        roles = {"vector": self.vector, "window": self.window, "parallel": self.parallel, "mixed": self.mixed}
        parts = [f"blocks({' '.join(map(str, self.blocks))})"] * bool(self.blocks)
        parts.append(f"loops({' '.join(map(str, self.loops))})")
        parts += [f"{role}({axis})" for role, axis in roles.items() if axis]
        return " ".join(parts + [f"dot({self.group})"] * (self.group > 1) + ["prefetch"] * self.prefetch)

    @staticmethod
    def parse(text: str) -> "Schedule | None":
        """The inverse of `str`, or None for text that it cannot have made."""
        if not (match := _TEXT.fullmatch(text)):
            return None

        def loops(part: str) -> tuple[Loop, ...]:
            pairs = (word.partition(":") for word in (match[part] or "").split())
            return tuple(Loop(axis, int(step or 1)) for axis, _, step in pairs)

        return Schedule(
            loops=loops("loops"),
            vector=match["vector"],
            parallel=match["parallel"],
            window=match["window"],
            group=int(match["group"] or 1),
            blocks=loops("blocks"),
            prefetch=bool(match["prefetch"]),
            mixed=match["mixed"],
        )


def tile_sizes(extent: int, step: int, mixed: bool = False) -> list[tuple[int, int]]:
    """How many tiles of each size cover `extent`, in their order."""
    tiles = -(-extent // step)
    lacking = tiles * step - extent
    counts = [(tiles - lacking, step), (lacking, step - 1)]
    if not mixed or lacking > tiles:
        counts = [(extent // step, step), (1, extent % step)]
    return [(count, size) for count, size in counts if count and size]
