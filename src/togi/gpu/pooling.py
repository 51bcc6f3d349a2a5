"""Lets tensors whose lives do not overlap share a device buffer. The queue runs kernels in order."""

from togi.gpu.module import GpuModule
from togi.plan import Buffer


def pool_buffers(module: GpuModule) -> tuple[dict[Buffer, int], list[int]]:
    """The number of each tensor's device buffer, and the sizes of those."""
    launched = ([x for x in launch.arguments if isinstance(x, Buffer)] for launch in module.launches)
    moments = [module.inputs, *launched, module.results]
    last_use = {buffer: number for number, used in enumerate(moments) for buffer in used}
    places: dict[Buffer, int] = {}
    sizes: list[int] = []
    free: set[int] = set()
    for number, used in enumerate(moments):
        for buffer in used:
            if buffer not in places:
                size = int(buffer.bytes)
                if not free:
                    free.add(len(sizes))
                    sizes.append(0)
                place = places[buffer] = min(free, key=lambda n: (sizes[n] < size, abs(sizes[n] - size), n))
                sizes[place] = max(sizes[place], size)
                free.remove(place)
        free |= {places[buffer] for buffer in used if last_use[buffer] == number}
    return places, sizes
