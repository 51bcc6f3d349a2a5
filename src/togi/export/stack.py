"""Bounds the stack that a library's functions use, from LLVM's frame sizes and the call graph."""

import re
from collections.abc import Mapping, Sequence
from functools import cache

from togi.export.objects import ObjectFile
from togi.targets import Target

_DEFINITION = re.compile(r"^ *define [^@]*@([\w.]+)\((.*?)\)(.*?)^ *\}", re.MULTILINE | re.DOTALL)
_CALL = re.compile(r"\bcall [^@\n]*@([\w.]+)\(")

# Below the last frame lies x86-64's red zone, or else one of the C compiler's arithmetic routines.
_BELOW_LAST_FRAME = 128


def stack_bytes(objects: Sequence[ObjectFile], targets: Sequence[Target], imported: Mapping[str, int]) -> int:
    """Generated code has no recursion and no frame of variable size. `imported` has its own bounds."""
    word_bytes, widest = targets[0].word_bytes, max(target.vector_bytes for target in targets)
    defined = {symbol: number for number, file in enumerate(objects) for symbol in file.symbols}
    functions = [{name: rest for name, *rest in _DEFINITION.findall(file.text)} for file in objects]

    @cache
    def depth(number: int, name: str) -> int:
        if name not in functions[number]:
            return depth(defined[name], name) if name in defined else imported.get(name, 0)
        parameters, body = functions[number][name]
        # A frame's size leaves out the arguments and the address that the caller pushes, and realignment.
        pushed = (parameters.count("%") + 1) * word_bytes
        own = objects[number].frames.get(name, 0) + pushed + widest
        return own + max((depth(number, callee) for callee in set(_CALL.findall(body))), default=0)

    def unannounced(number: int) -> int:
        """LLVM may call a helper that the text defines and never calls, from any function."""
        uncalled = functions[number].keys() - _CALL.findall(objects[number].text) - defined.keys()
        return max((depth(number, name) for name in uncalled), default=0)

    deepest = max(depth(number, name) for name, number in defined.items())
    return deepest + max(map(unannounced, range(len(objects)))) + _BELOW_LAST_FRAME
