"""Values from the environment, checked so that a mistake names its variable. An empty variable counts as unset."""

import ipaddress
import math
import os
import re
import ssl
from importlib.metadata import requires, version
from importlib.util import find_spec
from pathlib import Path
from typing import Any, TypeVar
from urllib.parse import parse_qsl, urlsplit

import environ
from django.core.exceptions import ImproperlyConfigured

from afterlog.config import keepalive

Number = TypeVar("Number", int, float)

FILESYSTEM_BROKER = "filesystem://localhost"  # kombu warns at every connection if there is no host
# Writers queue for SQLite's one lock; this outlasts the largest batch by a wide margin.
SQLITE_BUSY_SECONDS = 30
SQLITE_PRAGMAS = (
    "PRAGMA journal_mode=WAL;"  # readers never wait for the writer
    "PRAGMA synchronous=FULL;"  # an answered write survives a power cut
    "PRAGMA recursive_triggers=ON;"  # or INSERT OR REPLACE would slip past the append-only triggers
    "PRAGMA secure_delete=ON;"  # deleted content is overwritten
)


def text(name: str, default: str = "") -> str:
    return os.environ.get(name, "").strip() or default


def items(name: str) -> list[str]:
    return text(name).replace(",", " ").split()


def positive(name: str, default: Number) -> Number:
    """A number above zero, of the same type as its default."""
    try:
        value = type(default)(text(name, str(default)))
    except ValueError:
        value = 0
    if not 0 < value < math.inf:
        kind = "a whole number" if isinstance(default, int) else "a number"
        raise ImproperlyConfigured(f"{name} is {text(name)!r}, but must be {kind} above zero.")
    return value


def choice(name: str, choices: tuple[str, ...], default: str) -> str:
    value = text(name, default).upper()
    if value not in choices:
        raise ImproperlyConfigured(f"{name} is {text(name)!r}, but must be one of {', '.join(choices)}.")
    return value


def networks(name: str) -> list[ipaddress.IPv4Network | ipaddress.IPv6Network]:
    try:
        return [ipaddress.ip_network(item, strict=False) for item in items(name)]
    except ValueError as error:
        raise ImproperlyConfigured(f"{name} must list networks such as 10.0.0.0/8: {error}.") from error


def base_url(name: str, default: str) -> str:
    url = text(name, default).rstrip("/")
    try:
        parts = urlsplit(url)
        valid = parts.scheme in {"http", "https"} and parts.hostname and url == f"{parts.scheme}://{parts.netloc}"
    except ValueError:
        valid = False
    if not valid:
        raise ImproperlyConfigured(f"{name} is {url!r}, but must be like https://afterlog.example.com, with no path.")
    # As a browser spells it in `Origin`, or no form would pass the check against forgery.
    return url.lower().removesuffix(":443" if parts.scheme == "https" else ":80")


def folder(name: str) -> Path | None:
    if not text(name):
        return None
    # The server's processes each have a working folder of their own.
    if not (path := Path(text(name)).expanduser()).is_absolute():
        raise ImproperlyConfigured(f"{name} is {text(name)!r}, but must be a full path.")
    return path


def address(name: str) -> str:
    """It may hold a token, so an error does not repeat it."""
    try:
        parts = urlsplit(url := text(name))
        valid = not url or (parts.scheme in {"http", "https"} and parts.hostname and parts.port != 0)
    except ValueError:
        valid = False
    if not valid or parts.username:
        raise ImproperlyConfigured(f"{name} must be like https://example.com/path, with no user or password.")
    return url


def webhook_secret(name: str) -> str:
    if (secret := text(name)) and not re.fullmatch(r"whsec_(?:[A-Za-z0-9+/]{4}){4,}(?:[A-Za-z0-9+/=]{4})", secret):
        raise ImproperlyConfigured(f"{name} must be whsec_ and then base64, as `openssl rand -base64 32` prints it.")
    return secret


def database(name: str, default_file: Path) -> dict[str, Any]:
    url = text(name)
    config: dict[str, Any]
    options: dict[str, Any]
    if url.startswith(("postgres://", "postgresql://")):
        _require("psycopg", extra="postgres", wanted_by=name)
        try:
            config = environ.Env.db_url_config(url)
        except ValueError as error:
            raise ImproperlyConfigured(f"{name} is malformed. Percent-encode any symbol in its password.") from error
        options = {"connect_timeout": 10, "prepare_threshold": 1}  # Only the write path's statements are prepared.
        options |= keepalive.LIBPQ_OPTIONS
    elif not url or url.startswith("sqlite:////"):
        config = environ.Env.db_url_config(url) if url else {"NAME": str(default_file)}
        config["ENGINE"] = "django.db.backends.sqlite3"
        # IMMEDIATE takes the write lock first: a transaction that upgraded to it later would fail without waiting.
        options = {"transaction_mode": "IMMEDIATE", "timeout": SQLITE_BUSY_SECONDS, "init_command": SQLITE_PRAGMAS}
    else:
        raise ImproperlyConfigured(f"{name} must be like postgres://USER:PASSWORD@HOST/NAME or sqlite:////FULL/PATH.")
    # Connections are kept, and tested at the start of a request, so they come back after a database restart.
    return {"CONN_MAX_AGE": None, "CONN_HEALTH_CHECKS": True, **config, "OPTIONS": options | config.get("OPTIONS", {})}


def broker(name: str) -> str:
    url = text(name, "filesystem://")
    if url == "filesystem://":
        return FILESYSTEM_BROKER
    if url.startswith("sentinel://"):
        raise ImproperlyConfigured(f"{name} cannot name a Sentinel. Give one address that leads to the primary.")
    if url.startswith(("redis://", "rediss://", "redis+socket://")):
        _require_redis(name)
    elif not url.startswith(("amqp://", "amqps://")):
        raise ImproperlyConfigured(f"{name} must be like redis://HOST:6379/0. Unset it to keep messages in files.")
    return url


def broker_tls(name: str) -> dict[str, Any] | None:
    """Left to itself, kombu accepts any certificate."""
    if not (url := text(name)).startswith(("rediss://", "amqps://")):
        return None
    try:
        parts = urlsplit(url)
    except ValueError as error:
        raise ImproperlyConfigured(f"{name} is malformed. Percent-encode any symbol in its password.") from error
    if parts.scheme == "amqps":
        return {"cert_reqs": ssl.CERT_REQUIRED, "server_hostname": parts.hostname}
    # Any `ssl_` option in the address replaces all of these. Redis's client then checks, unless it is told not to.
    for option, value in parse_qsl(parts.query):
        if option in ("ssl_cert_reqs", "ssl_check_hostname") and value not in ("required", "CERT_REQUIRED", "true"):
            raise ImproperlyConfigured(
                f"{name} has {option}={value}, but the certificate is always checked. "
                "To trust an authority of your own, put ssl_ca_certs=/PATH/ca.pem in its place."
            )
    return {"ssl_cert_reqs": ssl.CERT_REQUIRED, "ssl_check_hostname": True}


def mail(name: str) -> dict[str, Any]:
    """Django's EMAIL_ settings, or none of them."""
    if not (url := text(name)):
        return {}
    try:
        config: dict[str, Any] = environ.Env.email_url_config(url)
    except (ValueError, ImproperlyConfigured):
        config = {}
    if not (url.startswith(("smtp://", "smtp+tls://", "smtp+ssl://")) and config.get("EMAIL_HOST")):
        raise ImproperlyConfigured(f"{name} must be like smtp+tls://USER:PASSWORD@HOST:587, or smtp+ssl:// or smtp://.")
    return config


def provider(prefix: str) -> dict[str, str]:
    """An OpenID provider's `issuer`, `client_id`, `client_secret` and `name`, or nothing if none is set."""
    required = {part: text(f"{prefix}_{part.upper()}") for part in ("issuer", "client_id", "client_secret")}
    if not any(required.values()):
        return {}
    if missing := [f"{prefix}_{part.upper()}" for part, value in required.items() if not value]:
        raise ImproperlyConfigured(f"Single sign-on also needs {' and '.join(missing)}.")
    # Whoever could alter the provider's keys on the way could sign in as anyone.
    if not re.match(r"https://[^/]|http://(localhost|127\.0\.0\.1|\[::1\])(:\d+)?(/|$)", required["issuer"]):
        raise ImproperlyConfigured(f"{prefix}_ISSUER is {required['issuer']!r}, but must begin with https://.")
    return required | {"name": text(f"{prefix}_NAME", "single sign-on")}


def _require(module: str, *, extra: str, wanted_by: str) -> None:
    if find_spec(module) is None:
        raise ImproperlyConfigured(f"{wanted_by} needs {module}. In Afterlog's checkout, run: pip install '.[{extra}]'")


def _require_redis(wanted_by: str) -> None:
    """A `redis` that came with another program may lack what the extra brings, or be one that kombu cannot use."""
    for module in ("redis", "packaging"):
        _require(module, extra="redis", wanted_by=wanted_by)
    from packaging.requirements import Requirement

    for need in map(Requirement, requires("kombu") or ()):
        if need.name == "redis" and not need.specifier.contains(found := version("redis"), prereleases=True):
            raise ImproperlyConfigured(
                f"{wanted_by} needs redis{need.specifier}, not {found}. "
                "In Afterlog's checkout, run: pip install '.[redis]'"
            )
