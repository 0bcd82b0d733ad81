"""A reader who follows docs/tutorial.md, for its test and for its screenshots."""

from playwright.sync_api import expect

from tests.support import manual


def follow(snippets, terminal, page, photograph=lambda name, part: None):
    """`photograph` is called at each of the tutorial's pictures, with its name and the element that it shows."""
    set_up, kill, retry, resume = snippets["sh"]
    (agent,) = snippets["python"]
    shown_after_kill, shown_at_end = snippets["text"]
    shop = terminal.folder / "shop.txt"
    main, dialog = page.get_by_role("main"), page.get_by_role("dialog")

    text = " ".join(manual.page("docs/tutorial.md").split())

    def named(words):
        assert words in text, f"The tutorial does not mention {words!r}"
        return words

    *_, link, terminal.env["AFTERLOG_KEY"] = terminal.sh(set_up, 'echo "$AFTERLOG_KEY"').split()
    page.goto(link)
    page.wait_for_url("**/p/*/")

    (terminal.folder / "agent.py").write_text(agent)
    assert terminal.sh(kill) == shown_after_kill
    expect(page.locator("#status")).to_contain_text("interrupted")
    page.get_by_role("link", name=named("Inbox")).first.click()
    expect(main).to_contain_text("went silent during charge_card")
    photograph("inbox", main)

    assert "Approve its resumption" in terminal.sh(retry)
    assert shop.read_text() == shown_after_kill

    main.get_by_role("link", name=named("Fulfil order 1")).click()
    expect(page.locator("#status")).to_contain_text("interrupted")
    photograph("run", main)
    page.get_by_label(named("It happened")).check()
    page.get_by_label(named("How do you know?")).fill(named("shop.txt lists the charge"))
    page.get_by_role("button", name=named("Mark repaired")).click()
    expect(page.get_by_role("button", name="Mark repaired")).to_be_hidden()

    page.get_by_role("link", name=named("Resume…")).click()
    expect(dialog).to_contain_text("No executor is listening")
    dialog.get_by_label("Reason").fill(named("The charge went through"))
    photograph("resume", dialog)
    dialog.get_by_role("button", name=named("Approve resume")).click()
    expect(page.locator("#status")).to_contain_text("resuming")

    assert terminal.sh(resume) == shown_at_end
    expect(page.locator("#status")).to_contain_text("completed")
    page.reload()  # to be rid of the notice of the approval
    photograph("done", main)
