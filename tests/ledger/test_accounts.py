import pytest
from django.utils import timezone

from ledger import accounts
from ledger.accounts import BadConfiguration
from ledger.models.projects import Key, Member, SignInLink
from ledger.models.truth import Event

ACTOR = "admin"


@pytest.fixture
def project(db):
    return accounts.ensure_project("shop", ACTOR)


@pytest.fixture
def user(db):
    return accounts.ensure_user("oncall")


def link_token(user):
    return accounts.create_link(user).rpartition("/")[2]


def test_a_key_is_recognised_in_one_query_and_is_not_stored(project, user, django_assert_num_queries):
    token = accounts.create_key(project, "operator", ACTOR, user)
    with django_assert_num_queries(1):
        key = accounts.authenticate(token)
        assert (key.project, key.actor) == (project, "oncall")
    assert token not in str(Key.objects.values().get())


@pytest.mark.parametrize("alter", [lambda token: token[:12], str.upper, lambda token: "", lambda token: "\0\ud800"])
def test_anything_but_the_whole_key_is_not_recognised(project, alter):
    assert accounts.authenticate(alter(accounts.create_key(project, "agent", ACTOR))) is None


def test_a_key_that_can_decide_gets_a_user_named_after_its_role(project):
    assert accounts.authenticate(accounts.create_key(project, "admin", ACTOR)).user.username == "admin"
    assert accounts.authenticate(accounts.create_key(project, "viewer", ACTOR)).user is None


def test_a_members_role_rises_with_their_keys_and_never_falls(project, user):
    for role in ("viewer", "admin", "operator"):
        accounts.create_key(project, role, ACTOR, user)
    assert Member.objects.get(user=user).role == "admin"


def test_revoking_ends_one_key_and_is_recorded_once(project):
    ended, kept = (accounts.create_key(project, "agent", ACTOR) for _ in range(2))
    before = Event.objects.count()
    accounts.revoke_key(ended, ACTOR)
    accounts.revoke_key(ended, ACTOR)
    assert accounts.authenticate(ended) is None
    assert accounts.authenticate(kept)
    assert Event.objects.count() == before + 1


def test_a_prefix_that_fits_several_keys_revokes_none(project):
    tokens = [accounts.create_key(project, "agent", ACTOR) for _ in range(2)]
    Key.objects.update(prefix="al_123456789")
    with pytest.raises(BadConfiguration, match="Several keys"):
        accounts.revoke_key("al_1234", ACTOR)
    with pytest.raises(BadConfiguration, match="whole key"):
        accounts.revoke_key("", ACTOR)
    assert all(map(accounts.authenticate, tokens))


def test_a_link_works_once(user):
    token = link_token(user)
    assert token not in str(SignInLink.objects.values().get())
    assert accounts.redeem_link(token) == user
    assert accounts.redeem_link(token) is None


def test_an_expired_link_signs_nobody_in(user):
    token = link_token(user)
    SignInLink.objects.update(expires_at=timezone.now())
    assert accounts.redeem_link(token) is None


def test_a_deactivated_user_loses_keys_and_links(project, user):
    key, link = accounts.create_key(project, "operator", ACTOR, user), link_token(user)
    user.is_active = False
    user.save()
    assert accounts.authenticate(key) is None
    assert accounts.redeem_link(link) is None
