"""Windows grows a stack only if its pages are touched in order, which a large frame need not do.

LLVM's remedy is to call `__chkstk`. So that objects need no library, entry points touch the pages beforehand.
"""

from togi.codegen.loops import BOOL, POINTER, Builder, Function
from togi.targets import Target

_COMMIT = "togi_commit_stack"
# Frames hold spilled registers alone, and this is room for a thousand of the widest.
_COMMITTED_BYTES = 64 << 10
_PAGE_BYTES = 4096


def prepare_stack(builder: Builder, target: Target) -> None:
    if target.system == "windows":
        builder.do("call", detail=_COMMIT)


def stack_functions(target: Target) -> list[Function]:
    """What `prepare_stack` calls."""
    if target.system != "windows":
        return []
    builder = Builder([])
    frame = builder.observe("stack", POINTER, detail=_COMMITTED_BYTES)
    with builder.loop(1, _COMMITTED_BYTES, _PAGE_BYTES // 2) as depth:
        builder.observe("load", BOOL, builder.offset(frame, builder.words("sub", _COMMITTED_BYTES, depth)))
    return [builder.finish(_COMMIT)]
