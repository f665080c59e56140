"""The pages of the manual."""

import re

from tests.support.recipes import ROOT

PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md"), *ROOT.glob("examples/**/*.md")])
CODE_BLOCK = re.compile(r"(?ms)^ *```(\w*)\n(.*?)^ *```")  # its language and its text


def prose(page):
    """A page without its blocks of code."""
    return re.sub(r"(?ms)^ *```.*?^ *```", "", page.read_text())
