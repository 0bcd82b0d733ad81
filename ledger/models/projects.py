"""Projects, and who and what may act in them."""

import secrets
from urllib.parse import urlsplit

from django.conf import settings
from django.db import models

from ledger.encryption import EncryptedText, Locked


def new_secret() -> str:
    return secrets.token_hex(32)


class Role(models.TextChoices):
    AGENT = "agent"
    VIEWER = "viewer"
    OPERATOR = "operator"
    ADMIN = "admin"


class Project(models.Model):
    slug = models.SlugField(unique=True)  # Every record holds it, so it never changes.
    # Keys the fingerprints: never rotated, never exported.
    # It is not encrypted: with the secret key lost, no effect's key could be found again.
    secret = models.TextField(default=new_secret)
    pickup_seconds = models.FloatField(default=900)
    allow_auto_resume = models.BooleanField(default=True)
    second_person = models.BooleanField(default=False)  # A compensation needs two people's approval.
    retention_days = models.PositiveIntegerField(null=True)  # Then a run at rest is erased. None for never.
    trace_url = models.TextField(default="")  # With {trace_id}, and perhaps {span_id}.
    gates_version = models.TextField()  # New with each change of its gates or stops: see `db.controls`.
    created_at = models.DateTimeField(auto_now_add=True)

    def __str__(self) -> str:
        return self.slug


class Member(models.Model):
    project = models.ForeignKey(Project, models.CASCADE, related_name="members")
    user = models.ForeignKey(settings.AUTH_USER_MODEL, models.CASCADE, related_name="memberships")
    role = models.CharField(max_length=16, choices=Role)

    class Meta:
        constraints = (
            models.UniqueConstraint(fields=["project", "user"], name="member_once"),
            models.CheckConstraint(condition=~models.Q(role=Role.AGENT), name="member_is_a_person"),
        )


class Key(models.Model):
    """An API key. Only its first characters and its SHA-256 are kept."""

    project = models.ForeignKey(Project, models.CASCADE, related_name="keys")
    user = models.ForeignKey(settings.AUTH_USER_MODEL, models.PROTECT, null=True, related_name="+")
    role = models.CharField(max_length=16, choices=Role)
    label = models.CharField(max_length=100, blank=True)
    agent = models.TextField()  # The one that an agent's key is bound to, if any.
    prefix = models.CharField(max_length=32)
    digest = models.CharField(max_length=64, unique=True)
    created_at = models.DateTimeField(auto_now_add=True)
    revoked_at = models.DateTimeField(null=True)

    row_versions = ""  # As it was authenticated, on PostgreSQL: see `db.guess.function`.

    class Meta:
        constraints = (
            models.CheckConstraint(
                condition=models.Q(role__in=[Role.AGENT, Role.VIEWER]) | models.Q(user__isnull=False),
                name="key_that_decides_has_a_user",
            ),
        )

    @property
    def actor(self) -> str:
        """How events name whoever holds this key. A user's name cannot hold a colon."""
        return self.user.get_username() if self.user else f"key:{self.prefix}"


class SignInLink(models.Model):
    user = models.ForeignKey(settings.AUTH_USER_MODEL, models.CASCADE, related_name="+")
    digest = models.CharField(max_length=64, unique=True)
    expires_at = models.DateTimeField()


class Invitation(models.Model):
    """A role in a project for whoever first opens its link. It names no account, so it opens none."""

    project = models.ForeignKey(Project, models.CASCADE, related_name="invitations")
    role = models.CharField(max_length=16, choices=Role)
    label = models.CharField(max_length=100)  # Whom it was meant for, as a reminder to the admins.
    invited_by = models.ForeignKey(settings.AUTH_USER_MODEL, models.CASCADE, related_name="+")
    digest = models.CharField(max_length=64, unique=True)
    expires_at = models.DateTimeField()


class Identity(models.Model):
    """A person as an OpenID provider knows them. Only this pair is unique and never reassigned (OIDC Core 5.7)."""

    user = models.ForeignKey(settings.AUTH_USER_MODEL, models.CASCADE, related_name="identities")
    issuer = models.TextField()
    subject = models.CharField(max_length=255)

    class Meta:
        constraints = (models.UniqueConstraint(fields=["issuer", "subject"], name="identity_once"),)


class Executor(models.Model):
    """Who carries out an agent's actions: at `url`, or by pulling them where that is empty."""

    project = models.ForeignKey(Project, models.CASCADE, related_name="executors")
    agent = models.TextField()  # Or "*".
    url = EncryptedText(blank=True)
    secret = EncryptedText(blank=True)
    seen_at = models.FloatField(null=True)  # Epoch seconds of its last claim or answer.

    class Meta:
        constraints = (models.UniqueConstraint(fields=["project", "agent"], name="executor_agent"),)

    @property
    def host(self) -> str:
        """All of the address that pages show: the rest may hold a token."""
        return "(stored under another secret key)" if isinstance(self.url, Locked) else urlsplit(self.url).netloc


class DefaultUndo(models.Model):
    """The tool that reverses a call of `tool` when given the same arguments, for steps that declared no undo."""

    project = models.ForeignKey(Project, models.CASCADE, related_name="default_undos")
    tool = models.CharField(max_length=200)
    undo = models.CharField(max_length=200)

    class Meta:
        constraints = (models.UniqueConstraint(fields=["project", "tool"], name="default_undo_once"),)
