"""What the rules are told of a project and of this installation."""

from functools import cache

from django.conf import settings
from django.core.signals import setting_changed

from ledger.core.protocol.limits import Limits
from ledger.core.unit_of_work import ProjectSettings
from ledger.models import Project
from ledger.schema_check import expectations


def settings_of(project: Project) -> ProjectSettings:
    return ProjectSettings(
        project.slug,
        bytes.fromhex(project.secret),
        expectations,
        project.pickup_seconds,
        project.allow_auto_resume,
        settings.AFTERLOG_ACTION_LEASE,
        settings.AFTERLOG_ACTION_BACKOFF,
        limits(),
        project.second_person,
    )


@cache
def limits() -> Limits:
    return Limits(
        settings.AFTERLOG_MAX_VALUE,
        settings.AFTERLOG_MAX_PLAN_STEPS,
        settings.AFTERLOG_MAX_BODY,
        settings.AFTERLOG_MAX_SECONDS,
        settings.AFTERLOG_MAX_EXPECT_SECONDS,
    )


setting_changed.connect(lambda **_: limits.cache_clear(), weak=False)
