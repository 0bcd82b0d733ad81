import pytest
from playwright.sync_api import expect

PHRASE = "a long enough phrase"


@pytest.mark.extended
def test_someone_is_invited_joins_signs_in_and_is_removed_by_keyboard_without_javascript(server, browser):
    project = server.new_project()
    name = f"night-of-{project.name}"
    with browser.new_context(java_script_enabled=False) as one, browser.new_context(java_script_enabled=False) as two:
        admin, newcomer = one.new_page(), two.new_page()
        admin.goto(project.link("admin"))
        admin.get_by_role("link", name="Settings").press("Enter")
        admin.get_by_label("Who is it for?").fill("night shift")
        admin.keyboard.press("Enter")

        newcomer.goto(admin.locator("#secret").inner_text())
        for path in ("", "/sign-in"):
            if path:
                two.clear_cookies()
                newcomer.goto(server.url + path)
            newcomer.get_by_label("Username").fill(name)
            newcomer.get_by_label("Password").fill(PHRASE)
            newcomer.keyboard.press("Enter")
            expect(newcomer.get_by_role("heading", name="Send your first run")).to_be_visible()

        admin.get_by_role("link", name="Members").press("Enter")
        admin.locator("summary", has_text=f"Remove {name}").press("Enter")
        admin.keyboard.press("Tab")
        admin.keyboard.press("Enter")
        expect(admin.get_by_text(f"{name} was removed")).to_be_visible()
        assert newcomer.reload().status == 404
