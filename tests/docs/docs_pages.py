"""Finds the fenced blocks and the links in the manual."""

import re
import textwrap
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")])
_FENCED = re.compile(r"^(?: *<!-- test: ([^\n]*?) -->\n+)? *```(\w*)\n(.*?)^ *```$", re.M | re.S)


@dataclass(frozen=True)
class Block:
    place: str
    how: str  # what its comment says
    language: str
    text: str

    @property
    def commands(self):
        """Of a shell block: each on one line, without its comment."""
        lines = re.sub(r"(?m)(^|\s)# .*$", "", self.text).replace("\\\n", " ").splitlines()
        return [line.strip() for line in lines if line.strip()]


def blocks_of(page):
    text = page.read_text()
    for found in _FENCED.finditer(text):
        line = text.count("\n", 0, found.start(2)) + 1
        if found[2] != "text":
            yield Block(f"{page.name}:{line}", found[1] or "", found[2], textwrap.dedent(found[3]))


def _prose(page):
    return _FENCED.sub("", page.read_text())


def links_of(page):
    targets = re.findall(r"\]\(([^)\s]+)\)", re.sub(r"`[^`\n]*`", "", _prose(page)))
    return [target for target in targets if "://" not in target]


def anchors_of(page):
    headings = re.findall(r"(?m)^#+ (.*)$", _prose(page))
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}
