"""Finds OpenCL devices, and runs a module on one. No other file imports pyopencl."""

import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cache, cached_property
from typing import Any

import numpy as np

from togi import host
from togi.errors import TogiError
from togi.extras import the_extra
from togi.gpu.facts import Facts
from togi.gpu.module import GpuModule, Launch
from togi.gpu.pooling import pool_buffers
from togi.runtime.cache import Cache, Kind, cache_key
from togi.specs import Array
from togi.tensor import Constant, Tensor

_INSTALL_A_DRIVER = "Install your GPU's OpenCL driver, or PoCL (pocl-opencl-icd) to run on the CPU."


class DriverError(TogiError):
    """OpenCL is missing, or it failed."""


@cache
def _opencl() -> Any:
    try:
        import pyopencl
    except ImportError:
        raise DriverError(f"It needs {the_extra('gpu')}") from None
    return pyopencl


@contextmanager
def _explaining(what: str) -> Iterator[None]:
    try:
        yield
    except _opencl().Error as error:
        raise DriverError(f"OpenCL could not {what}: {error}") from None


@cache
def find_devices() -> list["GpuDevice"]:
    """GPUs come first, and the largest of those."""
    cl, found = _opencl(), []
    with suppress(cl.Error):  # Having none is an error, for the loader and for a platform.
        for platform in cl.get_platforms():
            with suppress(cl.Error):
                found += [GpuDevice(each) for each in platform.get_devices() if each.compiler_available]
    if not found:
        raise DriverError(f"There is no OpenCL device. {_INSTALL_A_DRIVER}")
    return sorted(found, key=lambda device: (device.is_cpu, -device.facts.compute_units))


class GpuDevice:
    def __init__(self, handle: Any) -> None:
        cl, self._handle = _opencl(), handle
        self.name: str = handle.name.strip()
        self.vendor: str = handle.platform.vendor.strip()
        self.driver: str = handle.driver_version.strip()
        self.is_cpu = bool(handle.type & cl.device_type.CPU)
        is_dedicated = handle.local_mem_type == cl.device_local_mem_type.LOCAL and not self.is_cpu
        self.facts = Facts(
            compute_units=handle.max_compute_units,
            lanes=max(handle.native_vector_width_float, 4) if self.is_cpu else 1,
            most_items=min(handle.max_work_group_size, *handle.max_work_item_sizes[:2]),
            local_bytes=handle.local_mem_size * is_dedicated,
            has_doubles="cl_khr_fp64" in handle.extensions,
            fused_multiply_add=bool(handle.single_fp_config & cl.device_fp_config.FMA),
        )
        exact = handle.single_fp_config & cl.device_fp_config.CORRECTLY_ROUNDED_DIVIDE_SQRT
        self._build_options = [
            "-cl-denorms-are-zero",
            *["-cl-fp32-correctly-rounded-divide-sqrt"] * bool(exact),
        ]

    @property
    def key(self) -> str:
        """Tuning records carry it."""
        return f"opencl {self.name} {self.facts.compute_units} units"

    @cached_property
    def context(self) -> Any:
        with _explaining(f"open {self.name}"):
            return _opencl().Context([self._handle])

    def build(self, source: str, cache: Cache | None = None) -> Any:
        """Never through pyopencl's cache, which has no bound, and which a killed process leaves locked."""
        cl = _opencl()
        with _explaining("build a kernel"), warnings.catch_warnings():
            warnings.simplefilter("ignore", cl.CompilerWarning)
            if cache is None or self._driver_caches():
                return self._built(source)
            identity = self.vendor, self.name, self.driver, self._handle.version, host.cpu_name()
            key = cache_key(source, self._build_options, identity, sorted(host.cpu_features()))
            if binary := cache.load_bytes(key, Kind.GPU_PROGRAM):
                with suppress(cl.Error):
                    return self._built([self._handle], [binary])
            program = self._built(source)
            cache.store_bytes(key, Kind.GPU_PROGRAM, program.binaries[0])
            return program

    def _driver_caches(self) -> bool:
        from pyopencl.characterize import has_src_build_cache

        return bool(has_src_build_cache(self._handle))

    def _built(self, *content: Any) -> Any:
        return _opencl().Program(self.context, *content).build(self._build_options, cache_dir=False)


class Executable:
    """A module on a device. Tensors stay there between kernels, and one call may run at a time."""

    def __init__(
        self, module: GpuModule, device: GpuDevice, timed: bool = False, cache: Cache | None = None
    ) -> None:
        cl = _opencl()
        self.module, self._context = module, device.context
        self._programs = {
            source: device.build(source, cache) for source in {x.source for x in module.launches}
        }
        self._weights: dict[Tensor, Any] | None = None
        self._buffers: dict[Tensor, Any] | None = None
        self._events: list[Any] = []
        with _explaining("find a kernel"):
            self._kernels = [cl.Kernel(self._programs[x.source], x.kernel) for x in module.launches]
            properties = cl.command_queue_properties.PROFILING_ENABLE if timed else 0
            self._queue = cl.CommandQueue(self._context, properties=properties)

    @property
    def resident_bytes(self) -> tuple[int, int]:
        """Of the weights and of the buffers that are on the device so far."""
        weights, buffers = (
            sum(b.size for b in {*(held or {}).values()}) for held in (self._weights, self._buffers)
        )
        return weights, buffers

    def upload_weights(self) -> dict[Tensor, Any]:
        if self._weights is None:
            constants = {
                x for launch in self.module.launches for x in launch.arguments if isinstance(x, Constant)
            }
            with _explaining("upload the weights"):
                self._weights = {x: self._allocate(x.values.nbytes) for x in constants}
                for constant in constants:
                    self._write(self._weights[constant], constant.values)
                self._queue.finish()
        return self._weights

    def allocate_buffers(self) -> dict[Tensor, Any]:
        if self._buffers is None:
            places, sizes = pool_buffers(self.module)
            with _explaining("allocate buffers"):
                pool = [self._allocate(size) for size in sizes]
            self._buffers = {tensor: pool[place] for tensor, place in places.items()}
        return self._buffers

    def run(self, inputs: Sequence[Array]) -> list[Array]:
        """The results are flat."""
        cl, queue, buffers = _opencl(), self._queue, self.allocate_buffers()
        results = [np.empty(int(buffer.size), buffer.dtype) for buffer in self.module.results]
        with _explaining("run the model"):
            try:
                copies = [self._write(buffers[x], y) for x, y in zip(self.module.inputs, inputs, strict=True)]
                self._events = [cl.enqueue_nd_range_kernel(queue, *launch) for launch in self._launches]
                for tensor, result in zip(self.module.results, results, strict=True):
                    if result.size:
                        copies.append(cl.enqueue_copy(queue, result, buffers[tensor], is_blocking=False))
            finally:
                queue.finish()
        return results

    def profile(self, inputs: Sequence[Array]) -> list[float]:
        """The seconds of each launch in one run, if it is `timed`."""
        self.run(inputs)
        times = ((event.profile.end - event.profile.start) * 1e-9 for event in self._events)
        return [next(times) if all(launch.items) else 0 for launch in self.module.launches]

    @cached_property
    def _launches(self) -> list[tuple[Any, tuple[int, ...], tuple[int, ...] | None]]:
        memory = self.upload_weights() | self.allocate_buffers()

        def bound(kernel: Any, launch: Launch) -> Any:
            if kernel.num_args != len(launch.arguments):
                raise DriverError(
                    f"The kernel {launch.kernel} takes {kernel.num_args} arguments, but its node has "
                    f"{len(launch.arguments)} inputs, outputs and numbers."
                )
            kernel.set_args(*(memory[x] if isinstance(x, Tensor) else x for x in launch.arguments))
            return kernel

        pairs = zip(self._kernels, self.module.launches, strict=True)
        return [(bound(kernel, x), x.items, x.group) for kernel, x in pairs if all(x.items)]

    def _allocate(self, size: int) -> Any:
        cl = _opencl()
        return cl.Buffer(self._context, cl.mem_flags.READ_WRITE, max(size, 1))

    def _write(self, buffer: Any, values: Array) -> Any:
        """The event must be kept, since pyopencl waits for a copy whose event is dropped."""
        flat = np.ascontiguousarray(values).reshape(-1)
        return _opencl().enqueue_copy(self._queue, buffer, flat, is_blocking=False) if flat.size else None
