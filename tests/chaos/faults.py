"""The kinds of fault. Each returns once it has struck: one that finds no target fails the trial, and is not counted."""

import os
import signal
import time
from contextlib import suppress

import redis

from tests.chaos.tools import TRAP_AFTER_EFFECT, TRAP_AFTER_UNDO
from tests.support.processes import process_table

LONGEST_OUTAGE = 2.0  # With the time to start again, that is often longer than an agent's lease.


def schedule(chance, count):
    """Shuffled rounds of every kind, so that no kind comes twice before each has come once."""
    kinds = []
    while len(kinds) < count:
        kinds += chance.sample(list(KINDS), len(KINDS))
    return kinds[:count]


def consumers(rig):
    """How many Celery workers are asking Redis for messages."""
    with redis.Redis.from_url(rig.redis.url) as connection:
        return sum(client["cmd"] == "brpop" for client in connection.client_list())


def _kill(pid):
    with suppress(ProcessLookupError):
        os.kill(pid, signal.SIGKILL)


def _child(rig, chance, wait, name):
    node = chance.choice(rig.webs if name == "web" else rig.nodes)
    return wait(lambda: node.pids().get(name), f"the supervisor to start the {name} process")


def _killing(name):
    return lambda rig, chance, wait: _kill(_child(rig, chance, wait, name))


def _kill_web_worker(rig, chance, wait):
    master = _child(rig, chance, wait, "web")
    _kill(wait(lambda: [pid for pid, parent, _ in process_table() if parent == master], "a web worker")[0])


def _is_undo(exchange):
    return exchange.status == 200 and b'"type":"compensate"' in (exchange.request + exchange.answer).replace(b" ", b"")


def _undo_at(route):
    return lambda exchange: exchange.path.endswith(route) and _is_undo(exchange)


def _kill_workers_in_delivery(rig, chance, wait):
    """On every node, as the proxy cannot tell whose delivery it holds."""
    workers = [wait(lambda node=node: node.pids().get("worker"), "a Celery worker") for node in rig.nodes]
    wait(rig.executor_proxy.cut_next(_is_undo, lambda: [*map(_kill, workers)]).is_set, "a pushed undo")


def _restart_postgres(rig, chance, wait):
    rig.postgres.stop()
    time.sleep(chance.uniform(0, LONGEST_OUTAGE))
    rig.postgres.start()


def _crash_postgres(rig, chance, wait):
    rig.postgres.crash()
    time.sleep(chance.uniform(0, LONGEST_OUTAGE))
    rig.postgres.start()


def _flush_redis(rig, chance, wait):
    with redis.Redis.from_url(rig.redis.url) as connection:
        connection.flushall()


def _restart_redis(rig, chance, wait):
    rig.redis.stop()
    time.sleep(chance.uniform(0, LONGEST_OUTAGE))
    rig.redis.start()
    # Now, or a later kill would put a new worker in the place of one that never came back.
    wait(lambda: consumers(rig) >= 2 * len(rig.nodes), "every Celery worker to return to Redis")


def _cutting(proxy, what, matches):
    return lambda rig, chance, wait: wait(getattr(rig, proxy).cut_next(matches).is_set, what)


def _is_grant(exchange):
    return exchange.path.endswith("/events") and b'"idempotency_key"' in exchange.answer


def _is_approval(exchange):
    return exchange.path.endswith("/recoveries") and exchange.status == 202


def _springing(trap, group):
    def spring(rig, chance, wait):
        rig.world.set_trap(trap)
        dead = wait(lambda: [one for one in getattr(rig, group) if one.process.poll() == -signal.SIGKILL], trap)
        dead[0].restart()

    return spring


KINDS = {
    "Web worker killed": _kill_web_worker,
    "Gunicorn master killed": _killing("web"),
    "Celery workers killed during an undo": _kill_workers_in_delivery,
    "Sweeper killed": _killing("sweeper"),
    "Beat killed": _killing("beat"),
    "PostgreSQL restarted": _restart_postgres,
    "PostgreSQL killed": _crash_postgres,
    "Redis flushed": _flush_redis,
    "Redis killed": _restart_redis,
    "Database connections all cut": lambda rig, chance, wait: rig.database_proxy.cut_all(),
    "Answer to a COMMIT cut": _cutting("database_proxy", "the COMMIT of an event", lambda answer: True),
    "Answer to an intent cut": _cutting("front", "a granted intent", _is_grant),
    "Answer to an approval cut": _cutting("front", "an approval", _is_approval),
    "Answer to a claim cut": _cutting("front", "a claimed undo", _undo_at("/claim")),
    "Answer to an undo's result cut": _cutting("front", "the result of an undo", _undo_at("/result")),
    "Answer to a pushed undo cut": _cutting("executor_proxy", "a pushed undo", _is_undo),
    "Agent killed": lambda rig, chance, wait: chance.choice(rig.agents).restart(),
    "Agent killed after an effect": _springing(TRAP_AFTER_EFFECT, "agents"),
    "Executor killed after an undo": _springing(TRAP_AFTER_UNDO, "executors"),
}
