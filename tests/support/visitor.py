"""Someone who signs in to a real server and reads its pages, without a browser."""

from html.parser import HTMLParser
from http.cookiejar import CookieJar
from urllib.request import HTTPCookieProcessor, ProxyHandler, build_opener


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self._texts = []
        self._steps = []
        self._row = None
        self.feed(html)
        self.words = " ".join(" ".join(self._texts).split())

    def steps(self, state):
        """The text of each row of the timeline that is in this state."""
        return [" ".join(texts) for found, texts in self._steps if found == state]

    def handle_starttag(self, tag, attrs):
        attributes = dict(attrs)
        if "data-tool" in attributes:
            self._row = tag
            self._steps.append((attributes["data-state"], []))

    def handle_endtag(self, tag):
        if tag == self._row:
            self._row = None

    def handle_data(self, data):
        self._texts.append(data)
        if self._row:
            self._steps[-1][1].append(data)


class Visitor:
    def __init__(self, project):
        self._base = f"{project.server.url}/p/{project.name}/"
        self._opener = build_opener(ProxyHandler({}), HTTPCookieProcessor(CookieJar()))
        self._opener.open(project.link()).close()

    def page(self, path=""):
        with self._opener.open(self._base + path) as response:
            return Page(response.read().decode())
