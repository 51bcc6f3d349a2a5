"""The OpenCL device on which tests run, which in CI is PoCL."""

from dataclasses import replace

import numpy as np

from support.files import absent
from support.kernels import drawn_feeds
from togi.gpu.driver import DriverError, Executable, find_devices
from togi.gpu.module import module_of, scheduler_for
from togi.gpu.plan import make_gpu_plan
from togi.tensor import evaluate


def opencl_device():
    try:
        return find_devices()[0]
    except DriverError as error:
        absent(str(error))


def as_a_gpu():
    """Facts under which the device gets the schedules of a GPU, with local memory and large groups."""
    facts = opencl_device().facts
    return replace(
        facts, compute_units=4, lanes=1, local_bytes=32 << 10, most_items=min(facts.most_items, 256)
    )


def assert_runs_on_device(program, feeds=None, facts=None, scheduler=None, tolerance=0):
    device = opencl_device()
    facts, feeds = facts or device.facts, drawn_feeds(program) | (feeds or {})
    module = module_of(make_gpu_plan(program, facts), facts, scheduler or scheduler_for(facts))
    results = Executable(module, device).run([feeds[tensor] for tensor in program.inputs])
    for found, wanted in zip(results, evaluate(program.outputs, feeds), strict=True):
        schedules = [launch.schedule for launch in module.launches]
        assert found.dtype == wanted.dtype
        if tolerance:
            np.testing.assert_allclose(found, wanted.ravel(), rtol=tolerance, err_msg=str(schedules))
        else:
            np.testing.assert_array_equal(found, wanted.ravel(), err_msg=str(schedules))
    return module
