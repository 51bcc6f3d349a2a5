"""Cuts a module's assembly into functions."""

import re
from collections.abc import Set

# Mach-O puts an underscore before a name.
_FUNCTION = re.compile(r"^_?([A-Za-z]\w*):.*\n((?:(?!_?[a-z]\w*:|\.?Lfunc_end).*\n)*)", re.MULTILINE)
_DIRECTIVE = re.compile(r"^[ \t]+\..*\n", re.MULTILINE)


def listings(assembly: str, names: Set[str]) -> dict[str, str]:
    """The instructions and labels of each."""
    return {
        name: _DIRECTIVE.sub("", body).rstrip() for name, body in _FUNCTION.findall(assembly) if name in names
    }
