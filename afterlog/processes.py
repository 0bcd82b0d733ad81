"""The four processes that make up a running Afterlog."""

import socket
import sys

from django.conf import settings

from afterlog.supervisor import STOP_SECONDS, Child

# -P keeps the working folder off sys.path.
PYTHON = (sys.executable, "-P", "-m")
# A run's id is 200 characters of up to 12 bytes each once percent-encoded, and a step's id may follow it.
MAX_REQUEST_LINE = 8190


def web(listener: socket.socket) -> Child:
    """Gunicorn, on a socket that the supervisor holds: while it restarts, requests wait and are not refused."""
    argv = [
        *PYTHON,
        "gunicorn",
        "afterlog.wsgi",
        f"--bind=fd://{listener.fileno()}",
        "--worker-class=gthread",
        f"--workers={settings.AFTERLOG_WEB_PROCESSES}",
        f"--threads={settings.AFTERLOG_WEB_THREADS}",
        f"--graceful-timeout={STOP_SECONDS - 2}",
        f"--limit-request-line={MAX_REQUEST_LINE}",
        f"--log-level={settings.AFTERLOG_LOG_LEVEL}",
        "--no-control-socket",
    ]
    return Child("web", argv, pass_fds=[listener.fileno()])


def background() -> list[Child]:
    """Celery: a worker for deliveries, another for the sweep alone, and beat to send the sweep."""
    worker = ("worker", "--without-gossip", "--without-mingle", "--without-heartbeat")
    # Deliveries wait on the network, so they use threads; prefork is also unreliable on macOS.
    threads = ("--pool=threads", f"--concurrency={settings.AFTERLOG_WORKER_THREADS}")
    return [
        _celery("worker", *worker, "--hostname=worker@%h", "--queues=celery", *threads),
        _celery("sweeper", *worker, "--hostname=sweeper@%h", "--queues=sweep", "--pool=solo"),
        _celery("beat", "beat"),
    ]


def _celery(name: str, *arguments: str) -> Child:
    argv = [*PYTHON, "afterlog.background", "--app=afterlog", "--quiet", *arguments]
    argv.append(f"--loglevel={settings.AFTERLOG_LOG_LEVEL}")
    env = {
        "CELERY_SKIP_CHECKS": "1",  # Django's checks would import every page
        # Root is usual in a container, and Celery's warning points to an option that `up` does not have.
        "PYTHONWARNINGS": "ignore:You're running the worker with superuser privileges",
    }
    return Child(name, argv, env, quiet=True)
