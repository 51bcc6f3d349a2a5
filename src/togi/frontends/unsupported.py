"""Words the one error that lists every operator of a file that a reader cannot import."""

from collections.abc import Mapping, Sequence

from togi.errors import UnsupportedError

_NAMES_SHOWN = 8


def refusal_of(unsupported: Mapping[str, Sequence[str]], advice: str | None = None) -> UnsupportedError:
    """`unsupported` has the names of the operators, by what is said about them."""
    lines = ["it uses operators that are not supported:"]
    for description, names in unsupported.items():
        shown = ", ".join(f"'{name}'" for name in names[:_NAMES_SHOWN])
        rest = f" and {len(names) - _NAMES_SHOWN} more" if len(names) > _NAMES_SHOWN else ""
        lines.append(f"  {description}: {shown}{rest}")
    return UnsupportedError("\n".join([*lines, advice or "Export the model without them."]))
