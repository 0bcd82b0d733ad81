"""The authorisation code flow with the provider that the settings name. Authlib does the protocol."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any, TypedDict

from django.conf import settings
from django.http import HttpRequest, HttpResponse
from django.urls import reverse

from ledger.core.json_text import line

TIMEOUT_SECONDS = 10
LONGEST_SUBJECT = 255  # OpenID Connect Core, section 2.


class Failed(Exception):
    """The message is for the person who tried to sign in."""


class Person(TypedDict):
    """Kept in the session. `name` is only ever shown or suggested: anyone can call themselves anything."""

    issuer: str
    subject: str
    name: str


def depart(request: HttpRequest) -> HttpResponse:
    with _provider() as client:
        response: HttpResponse = client.authorize_redirect(request, settings.AFTERLOG_URL + reverse("sso-callback"))
    return response


def arrive(request: HttpRequest) -> Person:
    """Checks the state, and the ID token's signature, issuer, audience, expiry and nonce."""
    with _provider() as client:
        token = client.authorize_access_token(request)
    claims = token.get("userinfo", {}) if "id_token" in token else {}
    subject = claims.get("sub")
    if not (isinstance(subject, str) and 0 < len(subject) <= LONGEST_SUBJECT and subject.isprintable()):
        raise Failed("The provider sent no ID token with a usable subject.")
    name = claims.get("preferred_username") or claims.get("email") or subject
    return Person(issuer=claims["iss"], subject=subject, name=line(str(name), 150))


@contextmanager
def _provider() -> Iterator[Any]:
    # Imported here: they are slow to load, and most processes never sign anyone in.
    from authlib.common.errors import AuthlibBaseError
    from joserfc.errors import JoseError
    from requests import RequestException

    config = settings.AFTERLOG_OIDC
    try:
        client = _client(config["issuer"], config["client_id"], config["client_secret"])
        found = str(client.load_server_metadata().get("issuer"))
        if found.rstrip("/") != config["issuer"].rstrip("/"):  # OpenID Connect Discovery, section 4.3.
            _client.cache_clear()
            raise Failed(f"The provider calls itself {line(found)}, which is not AFTERLOG_OIDC_ISSUER.")
        yield client
    except (AuthlibBaseError, JoseError) as error:
        # The code alone: the description may come from the address, and so from anyone.
        code = str(error.error)
        raise Failed(f"Single sign-on was refused ({code if code.isidentifier() else 'error'}). Try again.") from error
    # Authlib takes each answer for the JSON that it expects, so another raises wherever it is first used.
    except (RequestException, ValueError, TypeError, LookupError, AttributeError, RuntimeError) as error:
        _client.cache_clear()  # It may have kept that answer.
        raise Failed(f"The provider at {config['issuer']} did not answer properly ({type(error).__name__}).") from error


@cache
def _client(issuer: str, client_id: str, client_secret: str) -> Any:
    """One for the process, which keeps the provider's metadata and keys."""
    from authlib.integrations.django_client import OAuth

    return OAuth().register(
        "provider",
        client_id=client_id,
        client_secret=client_secret,
        server_metadata_url=f"{issuer.rstrip('/')}/.well-known/openid-configuration",
        client_kwargs={
            "scope": "openid profile email",
            "code_challenge_method": "S256",
            "default_timeout": TIMEOUT_SECONDS,
        },
    )
