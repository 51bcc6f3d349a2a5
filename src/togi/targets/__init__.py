"""Turns a target's name into facts."""

from togi.errors import TargetError
from togi.targets.dots import DotProduct, Form
from togi.targets.spelling.reader import names_file, read_target
from togi.targets.target import Core, System, Target

__all__ = [
    "TARGET_NAMES",
    "Core",
    "DotProduct",
    "Form",
    "System",
    "Target",
    "resolve_target",
    "resolve_targets",
]

TARGET_NAMES = (
    "native",
    *("x86-64", "x86-64-v2", "x86-64-v3", "x86-64-v4"),
    *("aarch64", "aarch64+dotprod", "aarch64+dotprod+i8mm", "armv7"),
    *("rv64gc", "rv64gcv"),
    *("cortex-m0", "cortex-m4", "cortex-m7", "cortex-m55", "rv32imc"),
)
"""The principal ones."""


def resolve_target(text: str) -> Target:
    """`text` is anything that docs/targets.md lists. Resolving the result's name gives the same target."""
    if "," in text and not names_file(text):
        raise TargetError(f"'{text}' lists several targets, which only `togi export` takes. Give one.")
    try:
        return read_target(text)
    except TargetError as error:
        cause = str(error) if str(error).endswith("?") else f"{error}."
        raise TargetError(f"Cannot use the target '{text}': {cause} `togi targets` lists them.") from None


def resolve_targets(text: str) -> tuple[Target, ...]:
    """Variants that one program can choose between, from the fewest features to the most.

    They are separated by commas. Windows or macOS, if one of them names it, holds for those that name none.
    """
    if "," not in text or names_file(text):
        return (resolve_target(text),)
    parts = [part.strip() for part in text.split(",") if part.strip()] or [""]
    targets = list(map(resolve_target, parts))
    if systems := {target.system for target in targets} & {"windows", "macos"}:
        targets = [resolve_target(f"{min(systems)} {target.name}") for target in targets]
    if len({(target.triple, target.abi) for target in targets}) > 1:
        described = ", ".join(
            f"'{target.name}' is {target.triple} {target.abi}".strip() for target in targets
        )
        raise TargetError(f"Variants must share an architecture, a system and an ABI, but {described}.")
    distinct = {target.features: target for target in reversed(targets)}
    return tuple(sorted(distinct.values(), key=lambda target: (len(target.features), target.name)))
