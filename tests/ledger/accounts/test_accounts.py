import pytest
from django.utils import timezone

from ledger.accounts import api_keys, projects, users
from ledger.core.errors import BadConfiguration
from ledger.models.projects import Key, Member, SignInLink
from ledger.models.record import Event

ACTOR = "admin"


@pytest.fixture
def project(db):
    return projects.ensure_project("shop", ACTOR)


@pytest.fixture
def user(db):
    return users.ensure_user("oncall")


def link_token(user):
    return users.create_link(user).rpartition("/")[2]


def test_a_key_is_recognised_in_one_query_and_is_not_stored(project, user, django_assert_num_queries):
    token = api_keys.create_key(project, "operator", ACTOR, user)
    with django_assert_num_queries(1):
        key = api_keys.authenticate(token)
        assert (key.project, key.actor) == (project, "oncall")
    assert token not in str(Key.objects.values().get())


@pytest.mark.parametrize("alter", [lambda token: token[:12], str.upper, lambda token: "", lambda token: "\0\ud800"])
def test_anything_but_the_whole_key_is_not_recognised(project, alter):
    assert api_keys.authenticate(alter(api_keys.create_key(project, "agent", ACTOR))) is None


def test_a_key_that_can_decide_gets_a_user_named_after_its_role(project):
    assert api_keys.authenticate(api_keys.create_key(project, "admin", ACTOR)).user.username == "admin"
    assert api_keys.authenticate(api_keys.create_key(project, "viewer", ACTOR)).user is None


def test_a_members_role_rises_with_their_keys_and_never_falls(project, user):
    for role in ("viewer", "admin", "operator"):
        api_keys.create_key(project, role, ACTOR, user)
    assert Member.objects.get(user=user).role == "admin"


def test_revoking_ends_one_key_and_is_recorded_once(project):
    ended, kept = (api_keys.create_key(project, "agent", ACTOR) for _ in range(2))
    before = Event.objects.count()
    api_keys.revoke_key(ended, ACTOR)
    api_keys.revoke_key(ended, ACTOR)
    assert api_keys.authenticate(ended) is None
    assert api_keys.authenticate(kept)
    assert Event.objects.count() == before + 1


def test_a_prefix_that_fits_several_keys_revokes_none(project):
    tokens = [api_keys.create_key(project, "agent", ACTOR) for _ in range(2)]
    Key.objects.update(prefix="al_123456789")
    with pytest.raises(BadConfiguration, match="Several keys"):
        api_keys.revoke_key("al_1234", ACTOR)
    with pytest.raises(BadConfiguration, match="whole key"):
        api_keys.revoke_key("", ACTOR)
    assert all(map(api_keys.authenticate, tokens))


def test_a_link_works_once(user):
    token = link_token(user)
    assert token not in str(SignInLink.objects.values().get())
    assert users.redeem_link(token) == user
    assert users.redeem_link(token) is None


def test_an_expired_link_signs_nobody_in(user):
    token = link_token(user)
    SignInLink.objects.update(expires_at=timezone.now())
    assert users.redeem_link(token) is None


def test_a_deactivated_user_loses_keys_and_links(project, user):
    key, link = api_keys.create_key(project, "operator", ACTOR, user), link_token(user)
    user.is_active = False
    user.save()
    assert api_keys.authenticate(key) is None
    assert users.redeem_link(link) is None
