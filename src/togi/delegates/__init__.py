"""Accelerators behind one interface. What is exported here is all that a delegate's author needs."""

from togi.delegates.interface import CompileOptions, Delegate, DelegateError, Device, Runner

__all__ = ["CompileOptions", "Delegate", "DelegateError", "Device", "Runner"]
