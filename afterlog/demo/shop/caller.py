"""How agents reach the shop."""

import os
from typing import Any

import urllib3


class Declined(Exception):
    """The shop said no, and changed nothing."""


def ask(operation: str, key: str = "", /, **args: Any) -> dict[str, Any]:
    """Call an operation. With an idempotency `key`, a repeat gets the first answer and changes nothing."""
    response = urllib3.request(
        "POST",
        f"{os.environ['SHOP_URL']}/{operation}",
        json=args,
        headers={"Idempotency-Key": key},
        retries=False,
        timeout=30,
    )
    answer: dict[str, Any] = response.json()
    if response.status != 200:
        raise Declined(answer["error"])
    return answer
