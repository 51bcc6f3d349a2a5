"""Ends this process after a time, even inside native code that holds the GIL, and with no parent alive."""

import ctypes
import signal
import sys

if sys.platform == "win32":
    from togi.host.windows import checked, kernel32

    OUT_OF_TIME = 1460
    """The exit status that the parent then sees. This one is ERROR_TIMEOUT."""
    _LONGEST_MILLISECONDS = 2**32 - 2

    class Deadline:
        def __init__(self, seconds: float) -> None:
            self._timer = ctypes.c_void_p()
            # A thread of the system's calls ExitProcess(OUT_OF_TIME).
            ending = ctypes.cast(kernel32.ExitProcess, ctypes.c_void_p)
            due = int(min(1000 * seconds, _LONGEST_MILLISECONDS))
            timer = ctypes.byref(self._timer)
            checked(kernel32.CreateTimerQueueTimer(timer, None, ending, OUT_OF_TIME, due, 0, 0))

        def cancel(self) -> None:
            kernel32.DeleteTimerQueueTimer(None, self._timer, None)

else:
    OUT_OF_TIME = -signal.SIGALRM

    class Deadline:
        def __init__(self, seconds: float) -> None:
            signal.setitimer(signal.ITIMER_REAL, seconds)

        def cancel(self) -> None:
            signal.setitimer(signal.ITIMER_REAL, 0)
