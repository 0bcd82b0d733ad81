"""Keeps named arguments and result fields inside the process."""

from collections.abc import Collection, Iterator
from typing import Any

REDACTED = "[redacted]"

# A shorter secret would also match ordinary text, and masking that would hint at the secret.
SHORTEST_ECHO = 4


def with_names(names: Collection[str], more: frozenset[str] = frozenset()) -> frozenset[str]:
    if isinstance(names, str):
        raise TypeError(f"redact takes a list of names: write redact=[{names!r}].")
    return more.union(names)


def redact(value: Any, names: frozenset[str], *, echoes_of: Any = None, secrets: Collection[Any] = ()) -> Any:
    """JSON `value` without the fields called `names`, at any depth.

    Their values in `echoes_of`, and all `secrets`, are also cut out of text, as an error often quotes an argument.
    """
    if not names and not secrets:
        return value
    texts = secret_texts(echoes_of, names, secrets)
    return _mask(value, names, sorted((text for text in texts if len(text) >= SHORTEST_ECHO), key=len, reverse=True))


def secret_texts(value: Any, names: frozenset[str], secrets: Collection[Any] = ()) -> set[str]:
    return {*_secrets(value, names), *_secrets(list(secrets), names, inside=True)}


def _secrets(value: Any, names: frozenset[str], *, inside: bool = False) -> Iterator[str]:
    if isinstance(value, dict):
        for name, item in value.items():
            yield from _secrets(item, names, inside=inside or name in names)
    elif isinstance(value, list):
        for item in value:
            yield from _secrets(item, names, inside=inside)
    elif inside and value is not None and not isinstance(value, bool):
        yield str(value)


def _mask(value: Any, names: frozenset[str], secrets: list[str]) -> Any:
    if isinstance(value, dict):
        return {name: REDACTED if name in names else _mask(item, names, secrets) for name, item in value.items()}
    if isinstance(value, list):
        return [_mask(item, names, secrets) for item in value]
    if isinstance(value, str):
        for secret in secrets:
            value = value.replace(secret, REDACTED)
    return value
