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
    """One for each axis, outermost first and reduction axes last. One step of them all is the register tile."""
    vector: str | None = None
    """The axis that runs along the lanes. Its step is a whole number of vectors."""
    parallel: str | None = None
    """The output axis that threads share."""
    blocks: tuple[Loop, ...] = ()
    """Cache blocking: further loops outside the rest, whose steps are whole numbers of tiles."""
    prefetch: bool = False
    """Whether to fetch the weights of the vector axis's next step while this one is computed."""

    def step(self, axis: str | None) -> int:
        return next((loop.step for loop in self.loops if loop.axis == axis), 1)

    def __str__(self) -> str:
        parts = [f"blocks({' '.join(map(str, self.blocks))})"] * bool(self.blocks)
        parts.append(f"loops({' '.join(map(str, self.loops))})")
        parts += [
            f"{role}({axis})" for role, axis in (("vector", self.vector), ("parallel", self.parallel)) if axis
        ]
        return " ".join(parts + ["prefetch"] * self.prefetch)
