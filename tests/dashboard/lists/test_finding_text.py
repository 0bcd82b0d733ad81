import pytest

from tests.support.pages import tools, words
from tests.support.scenes import call


@pytest.mark.parametrize(
    ("stored", "typed"),
    [
        ("Возврат (№1)", "вОЗВРАТ (№1"),
        ("École 50%", "éCOLE 50%"),
        ("οδός", "ΟΔΌΣ"),
        ("STRASSE", "straße"),
        ("A.b", "a.B"),
    ],
)
def test_find_and_search_ignore_case_in_any_script(site, operator, stored, typed):
    site.send(*call("order", "a", "wanted", resource=stored), *call("order", "b", "other", resource="Ecole 500 axb"))
    site.send(*call("bystander", "a", resource="Ecole 500 axb"))

    assert tools(operator.get("/p/shop/runs/order", {"find": typed})) == ["wanted"]
    listed = words(operator.get("/p/shop/runs", {"q": typed}))
    assert ("order" in listed, "bystander" in listed) == (True, False)
