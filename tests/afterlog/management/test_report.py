from tests.support.scenes import interrupted


def test_the_html_file_loads_nothing_and_fits_a_phone_and_paper(server, page, tmp_path):
    project = server.new_project()
    interrupted(project.agent)
    page.goto(project.link("viewer"))
    page.goto(f"{server.url}/p/{project.name}/runs/order")
    page.get_by_role("link", name="Report", exact=True).click()
    with page.expect_download() as download:
        page.get_by_role("link", name="Download HTML").click()
    file = tmp_path / download.value.suggested_filename
    download.value.save_as(file)
    requests = []
    page.on("request", lambda request: requests.append(request.url))
    page.set_viewport_size({"width": 390, "height": 800})
    page.emulate_media(color_scheme="dark")

    page.goto(file.as_uri())

    background = "getComputedStyle(document.body).backgroundColor"
    assert requests == [file.as_uri()]
    assert page.locator("script, a").count() == 0
    assert page.evaluate("document.documentElement.scrollWidth") <= 390
    assert page.evaluate(background) == "rgb(17, 19, 22)"
    page.emulate_media(media="print")
    assert page.evaluate(background) == "rgb(255, 255, 255)"
