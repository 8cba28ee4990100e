"""Reads a written page back."""

import re
from html.parser import HTMLParser


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.html, self.tags, self.texts = html, set(), []
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)

    def handle_data(self, text):
        self.texts += [text.strip()] if text.strip() else []

    def rows(self, heading):
        section = self.html.split(heading)[1].split("<h2")[0]
        return [Page(row) for row in section.split("<tr>")[2:]]

    @property
    def wrong_step(self):
        return re.search(r'wrong">(.*?)<', self.html)[1]
