"""The pages of a run that waits for the outcome of a step."""

from tests.support.pages import Site, words


def test_the_pages_say_what_it_waits_for_and_offer_a_repair(db):
    site = Site()
    operator, about = site.person("operator"), {"run": "order", "attempt": 1, "step": "charge", "tool": "charge"}
    pages = [f"{site.base}/runs/order?step=charge", f"{site.base}/runs/order/undo"]
    site.begin()
    site.send({"type": "intent", **about})
    assert 'name="verdict"' not in operator.get(pages[0]).text

    site.send({"type": "receipt", "outcome": "deferred", **about})
    site.finish("waiting")

    run, undo = (operator.get(page, follow=True) for page in pages)
    assert "has paused for the outcome of 1 step" in words(run)
    assert "handed over, with its outcome to come" in words(run)
    for page in (run, undo):
        assert "its outcome has not come yet" in words(page)
        assert 'name="verdict"' in page.text
