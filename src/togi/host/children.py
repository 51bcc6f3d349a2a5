"""Python in a child process, which can be paused, limited in time and ended on every system."""

import os
import pickle
import signal
import subprocess
import sys
from contextlib import suppress
from typing import IO, Any

if sys.platform == "win32":
    from togi.host.windows import Job, ntdll


class Child(subprocess.Popen[bytes]):
    """Calls a function, and finds the same modules as this process.

    Unlike multiprocessing, it does not run the caller's main script again. Ctrl-C does not reach it: that is
    for the parent to handle, and must not look like a crash.
    """

    def __init__(
        self,
        module: str,
        function: str,
        *arguments: str,
        variables: dict[str, str] | None = None,
        **streams: Any,
    ) -> None:
        options = ["-P", "-c", f"from {module} import {function}; {function}()", *arguments]
        environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)} | (variables or {})
        if sys.platform == "win32":
            # A virtual environment's python.exe only starts the real one, which is the process to pause.
            python = getattr(sys, "_base_executable", sys.executable)
            if python != sys.executable:
                environment["__PYVENV_LAUNCHER__"] = sys.executable
            flags = subprocess.CREATE_NEW_PROCESS_GROUP
            super().__init__([python, *options], env=environment, creationflags=flags, **streams)
            self._process = int(self._handle)  # type: ignore[attr-defined]
            self._job = Job(self._process)
        else:
            super().__init__([sys.executable, *options], env=environment, process_group=0, **streams)

    def pause(self) -> None:
        if sys.platform == "win32":
            ntdll.NtSuspendProcess(self._process)
        else:
            self.send_signal(signal.SIGSTOP)

    def resume(self) -> None:
        if sys.platform == "win32":
            ntdll.NtResumeProcess(self._process)
        else:
            self.send_signal(signal.SIGCONT)

    def kill_with_descendants(self) -> None:
        if sys.platform == "win32":
            self._job.terminate()
        else:
            with suppress(OSError):
                os.killpg(self.pid, signal.SIGKILL)
        self.kill()

    def ask(self, request: object) -> Any:
        """Of a child whose stdin and stdout are pipes. One that has died gives an `EOFError`."""
        assert self.stdin and self.stdout
        message = pickle.dumps(request)
        try:
            self.stdin.write(message)
            self.stdin.flush()
            return pickle.load(self.stdout)
        except (OSError, ValueError, pickle.UnpicklingError) as error:  # Another thread may close the pipes.
            raise EOFError from error

    def close(self) -> None:
        """Kills it, even if it is paused, and closes its pipes."""
        self.kill()
        self.wait()
        for pipe in filter(None, (self.stdin, self.stdout)):
            with suppress(OSError):  # closing flushes a request that a dead child never read
                pipe.close()


class Parent:
    """In a child: the other end of `Child.ask`."""

    def __init__(self) -> None:
        self._replies: IO[bytes] = os.fdopen(os.dup(sys.stdout.fileno()), "wb")
        os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # what a library prints must not enter the replies

    def request(self) -> Any:
        """It raises `EOFError` when the parent has gone."""
        return pickle.load(sys.stdin.buffer)

    def reply(self, message: object) -> None:
        self._replies.write(pickle.dumps(message))
        self._replies.flush()


def describe_exit(status: int) -> str:
    if status < 0:
        return str(signal.strsignal(-status))
    # Windows reports a crash by a code that is known in hexadecimal, such as 0xC0000005.
    return f"exit status {status}" if status < 1 << 16 else f"exception 0x{status:X}"
