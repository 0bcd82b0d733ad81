"""The four processes that make up a running Afterlog."""

import os
import socket
import sys
import tempfile
from contextlib import AbstractContextManager, nullcontext

from django.conf import settings

from afterlog.runtime.supervisor import Child

# -P keeps the working folder off sys.path.
PYTHON = (sys.executable, "-P", "-m")
# A run's id is 200 characters of up to 12 bytes each once percent-encoded, and a step's id may follow it.
MAX_REQUEST_LINE = 8190
KEEP_ALIVE = 75  # Seconds. Longer than a model thinks between calls, and than most proxies keep an idle connection.


def metrics_folder() -> AbstractContextManager[str | None]:
    """Where the web processes keep their counts, so that any of them can report all, and a death loses none."""
    if not settings.AFTERLOG_METRICS_TOKEN:
        return nullcontext()
    # The files are mapped into memory. On a disk that is full, counting would kill the process with SIGBUS.
    memory = "/dev/shm" if os.access("/dev/shm", os.W_OK) else None
    return tempfile.TemporaryDirectory(prefix="afterlog-metrics-", dir=memory, ignore_cleanup_errors=True)


def web(listener: socket.socket, metrics: str | None) -> Child:
    """Gunicorn, on a socket that the supervisor holds: while it restarts, requests wait and are not refused."""
    argv = [
        *PYTHON,
        "gunicorn",
        "afterlog.wsgi",
        f"--bind=fd://{listener.fileno()}",
        "--worker-class=afterlog.runtime.gunicorn_worker.Worker",
        f"--workers={settings.AFTERLOG_WEB_PROCESSES}",
        f"--threads={settings.AFTERLOG_WEB_THREADS}",
        f"--graceful-timeout={settings.AFTERLOG_SHUTDOWN_TIMEOUT}",
        f"--limit-request-line={MAX_REQUEST_LINE}",
        f"--keep-alive={KEEP_ALIVE}",
        "--logger-class=afterlog.runtime.gunicorn_worker.Logger",
        "--no-control-socket",
    ]
    # Or glibc gives each thread a heap of its own, and each keeps the memory of the largest request that it has served.
    env = {"MALLOC_ARENA_MAX": "1"} | ({"PROMETHEUS_MULTIPROC_DIR": metrics} if metrics else {})
    return Child("web", argv, env, pass_fds=[listener.fileno()])


def workers() -> list[Child]:
    """Celery: a worker for deliveries, and another for the sweep alone."""
    worker = ("worker", "--without-gossip", "--without-mingle", "--without-heartbeat")
    # Deliveries wait on the network, so they use threads; prefork is also unreliable on macOS.
    return [
        _celery("worker", *worker, "--hostname=worker@%h", "--queues=celery,alerts", "--pool=threads"),
        _celery("sweeper", *worker, "--hostname=sweeper@%h", "--queues=sweep", "--pool=solo", "--concurrency=1"),
    ]


def beat() -> Child:
    return _celery("beat", "beat")


def _celery(name: str, *arguments: str) -> Child:
    argv = [*PYTHON, "afterlog.runtime.celery_main", "--app=afterlog", "--quiet", *arguments]
    env = {
        "CELERY_SKIP_CHECKS": "1",  # Django's checks would import every page
        # Root is usual in a container, and Celery's warning points to an option that `up` does not have.
        "PYTHONWARNINGS": "ignore:You're running the worker with superuser privileges",
    }
    return Child(name, argv, env, quiet=True)
