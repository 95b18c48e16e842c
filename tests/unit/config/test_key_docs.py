"""Tests of the generated reference pages of keys."""

import tomllib

import pytest

from tests.generate_key_docs import DOCS_DIRECTORY, PAGES, format_page

pytestmark = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.file_name)


def test_key_page_is_current(page):
    text = (DOCS_DIRECTORY / page.file_name).read_text(encoding="utf-8")
    assert text == format_page(page), "Run `python -m tests.generate_key_docs`."


def test_key_page_has_no_empty_cell(page):
    rows = [line for line in format_page(page).splitlines() if line.startswith("| ")]
    for row in rows:
        cells = row.strip("|").split("|")
        assert len(cells) == 4, row
        assert all(cell.strip() for cell in cells), row


def test_key_page_example_matches_schema(page):
    keys = tomllib.loads(page.example)
    assert page.model.model_validate(keys).model_fields_set == keys.keys()
