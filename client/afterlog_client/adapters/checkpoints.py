"""Where a LangGraph node stands among its graph's checkpoints. A checkpoint's id names the stage that follows it."""

import asyncio
import logging
from collections.abc import Mapping
from typing import Any

from langchain_core.runnables.config import var_child_runnable_config

logger = logging.getLogger("afterlog_client")


def branches() -> list[tuple[str, str]]:
    """For each graph around the caller, its stage and the namespace of the task that the caller is in."""
    configured = _configured()
    stages: Mapping[str, str] = configured.get("checkpoint_map") or {}
    tasks = [*list(stages)[1:], configured.get("checkpoint_ns", "")]
    return list(zip(stages.values(), tasks, strict=False))


def passed(namespace: str, checkpoint: str) -> list[str]:
    """The stages that led to a checkpoint, and ran to their end, since the graph was last given an input."""
    configured = _configured()
    saver: Any = configured.get("__pregel_checkpointer")
    found = []
    where = {"thread_id": configured.get("thread_id"), "checkpoint_ns": namespace, "checkpoint_id": checkpoint}
    try:
        saved = saver and saver.get_tuple({"configurable": where})
        while saved and saved.parent_config and saved.metadata.get("source") != "input":
            later, saved = saved, saver.get_tuple(saved.parent_config)
            # With durability="exit" the parent may be of an earlier input.
            if not saved or saved.metadata.get("step", 0) + 1 < later.metadata.get("step", 0):
                break
            if later.metadata.get("source") == "loop":  # and not `update_state`, which runs no node
                found.append(saved.checkpoint["id"])
    except (NotImplementedError, asyncio.InvalidStateError) as error:
        logger.warning("A call that equals one of a finished node may be taken for it. Use run.scope. (%s)", error)
    return found


def _configured() -> Mapping[str, Any]:
    configured: Mapping[str, Any] = (var_child_runnable_config.get() or {}).get("configurable") or {}
    return configured
