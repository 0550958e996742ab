"""A child process that can be started, stopped, killed, frozen and started again."""

import os
import random
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import psutil

ROOT = Path(__file__).resolve().parents[2]
PATIENCE = 60

_reservations = {}


def wait_until(condition, what, timeout=PATIENCE):
    """Return the condition's first true value. The timeout only ends a wait that would never end."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"Waited {timeout} s for {what}.")
        time.sleep(0.05)
    return value


def free_port():
    """Reserve a port that nobody takes while its server is starting or down.

    Clients keep off it because it is below the ephemeral range. Tests in other processes keep off it because we hold
    the UDP port of the same number.
    """
    while True:
        port = random.SystemRandom().randrange(20_000, 32_000)
        with socket.socket() as probe, socket.socket(type=socket.SOCK_DGRAM) as reservation, suppress(OSError):
            reservation.bind(("127.0.0.1", port))
            probe.bind(("127.0.0.1", port))
            _reservations[port] = reservation.detach()
            return port


class Process:
    """As a context manager it is started on entry, and on exit killed and its folder removed."""

    stop_signal = signal.SIGTERM
    user = None

    def __init__(self, command=(), env=None):
        self.command = list(command)
        self.env = env or {}
        self.directory = Path(tempfile.mkdtemp(prefix=f"inbox-{type(self).__name__.lower()}-"))
        self.log_path = self.directory / "log"
        self.log_path.touch()
        self.popen = None
        if self.user:
            shutil.chown(self.directory, self.user)

    def __enter__(self):
        try:
            return self.start()
        except BaseException:
            self.close()
            raise

    def __exit__(self, *exc_info):
        self.close()

    @property
    def pid(self):
        return self.popen.pid

    @property
    def running(self):
        return self.popen is not None and self.popen.poll() is None

    @property
    def log(self):
        """All that it has printed, over every start."""
        return self.log_path.read_text(errors="replace")

    def is_ready(self):
        return True

    def start(self, *, wait=True):
        with self.log_path.open("ab") as log:
            self.popen = subprocess.Popen(
                [str(part) for part in self.command],
                env={**os.environ, "PYTHONUNBUFFERED": "1", **self.env},
                cwd=self.directory if self.user else ROOT,
                user=self.user,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        if wait:
            wait_until(lambda: not self.running or self.is_ready(), f"{type(self).__name__} to start")
            if not self.running:
                raise RuntimeError(f"{type(self).__name__} exited with {self.popen.returncode}:\n{self.log}")
        return self

    def wait(self):
        """Return the exit status."""
        return self.popen.wait(PATIENCE)

    def signal(self, number):
        """Signal the main process alone."""
        self.popen.send_signal(number)

    def signal_all(self, number):
        """Signal the main process and all its descendants, as systemd does."""
        descendants = self.descendants()
        with suppress(ProcessLookupError):
            os.killpg(self.pid, number)
        for process in descendants:
            with suppress(ProcessLookupError):
                if os.getpgid(process.pid) != self.pid:
                    os.kill(process.pid, number)

    def descendants(self):
        with suppress(psutil.NoSuchProcess):
            return psutil.Process(self.pid).children(recursive=True)
        return []

    def stop(self):
        """Ask it to shut down, and return its exit status."""
        self.signal(self.stop_signal)
        return self.wait()

    def kill(self):
        self.signal_all(signal.SIGKILL)
        self.wait()

    def freeze(self):
        self.signal_all(signal.SIGSTOP)

    def thaw(self):
        self.signal_all(signal.SIGCONT)

    def close(self):
        if self.running:
            self.kill()
        shutil.rmtree(self.directory, ignore_errors=True)


class Server(Process):
    """A process that listens on a loopback port, and keeps that port across restarts."""

    def __init__(self, env=None):
        super().__init__(env=env)
        self.port = free_port()

    def is_ready(self):
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0

    def close(self):
        super().close()
        if self.port in _reservations:
            socket.close(_reservations.pop(self.port))
