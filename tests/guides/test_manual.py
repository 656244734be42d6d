# SPDX-License-Identifier: MIT
"""The manual's links lead somewhere, and it leaves out no page and no function."""

import re
import subprocess

from support import BUILD, ROOT

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]


def links(page):
    text = re.sub(r"```.*?```|`[^`\n]*`", "code", page.read_text(), flags=re.DOTALL)
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", text):
        yield (page.parent / path).resolve() if path else page, anchor


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_each_link_has_its_file_and_heading():
    broken = [
        (page.name, target.name, anchor)
        for page in PAGES
        for target, anchor in links(page)
        if not target.exists() or (anchor and anchor not in anchors(target))
    ]
    assert not broken


def test_the_readme_names_every_page():
    assert set(PAGES[1:]) <= {target for target, _ in links(PAGES[0])}


def test_the_reference_has_exactly_the_librarys_functions():
    symbols = subprocess.check_output(["nm", "-D", "--defined-only", BUILD / "lib/libaccel.so"])
    exported = re.findall(r" T (\w+)", symbols.decode())
    reference = (BUILD / "doc/api.md").read_text()
    assert sorted(re.findall(r'<a id="(\w+)">', reference)) == sorted(exported)
    assert sorted(re.findall(r"\]\(#(\w+)\)", reference)) == sorted(exported)
