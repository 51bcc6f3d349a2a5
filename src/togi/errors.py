"""The errors that a user can cause. Each message names the cause and, where there is one, the next step."""


class TogiError(Exception):
    """The base of every error that a user can cause."""


class ModelError(TogiError):
    """The model or `.togi` file is missing, damaged or inconsistent."""


class UnsupportedError(TogiError):
    """The model is valid, but uses something that togi cannot compile."""


class InputError(TogiError):
    """An input or an option has the wrong name, shape, type or value."""


class TargetError(TogiError):
    """The target is unknown, or this CPU cannot run code built for it."""


class ValuesNeededError(UnsupportedError):
    """A small input decides a shape or an axis, so the model cannot be compiled before it is called."""


class LimitError(UnsupportedError):
    """The model asks for more than `togi.limits` allows, or than the process can have."""


class NeedsHostError(UnsupportedError):
    """Part of the model has no bounded native form, so it cannot become one piece of generated code."""

    def __init__(self, message: str, node: str | None = None) -> None:
        super().__init__(message)
        self.node = node
        """The node before which the model must be cut, if that showed only when it was declared."""
