"""What happens when a delegate fails."""

import logging

from togi.delegates.interface import DelegateError
from togi.errors import TogiError

_log = logging.getLogger(__name__)


def cause_of(error: BaseException) -> str:
    """In one line, since some drivers write pages."""
    text = " ".join(str(error).split()).removesuffix(".")
    return text if isinstance(error, TogiError) else f"{type(error).__name__}: {text}".removesuffix(": ")


def report_failure(failure: str, error: Exception, strict: bool) -> None:
    if strict:
        raise DelegateError(
            f"The delegate {failure}. Were it not for `strict`, the CPU would take over."
        ) from error
    _log.warning("The delegate %s. The CPU takes over.", failure)
