import pytest

from tests.manual import tutorial
from tests.support import manual


@pytest.mark.extended
@manual.runs("docs/tutorial.md", "sh", "python", "text")
def test_whoever_follows_the_tutorial_ships_the_order_and_charges_once(snippets, terminal, project, page):
    pictures = []

    tutorial.follow(snippets, terminal, page, lambda name, _: pictures.append(f"tutorial-{name}.png"))

    assert (terminal.folder / "shop.txt").read_text() == "reserved order-1\ncharged order-1\nshipped order-1\n"
    steps = project.viewer.get("/runs/order-1/steps").json["items"]
    assert [(step["state"], "repaired" in step["flags"]) for step in steps] == [
        ("committed", False),
        ("committed", True),
        ("committed", False),
    ]
    assert sorted(pictures) == sorted(path.name for path in manual.ROOT.glob("docs/images/tutorial-*"))
