import pytest

from tests.support.pages import Site


@pytest.fixture
def site(db):
    return Site()


@pytest.fixture
def operator(site):
    return site.person("operator")
