"""How a nest's loops are run, as plain data that can be printed, hashed, stored and searched."""

from dataclasses import dataclass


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

    def step(self, axis: str | None) -> int:
        return next((loop.step for loop in self.loops if loop.axis == axis), 1)

    def __str__(self) -> str:
        roles = {"vector": self.vector, "window": self.window, "parallel": self.parallel}
        parts = [f"blocks({' '.join(map(str, self.blocks))})"] * bool(self.blocks)
        parts.append(f"loops({' '.join(map(str, self.loops))})")
        parts += [f"{role}({axis})" for role, axis in roles.items() if axis]
        return " ".join(parts + [f"dot({self.group})"] * (self.group > 1) + ["prefetch"] * self.prefetch)
