"""Repair of encoding errors in published texts.

These errors depend on a text's source, which often correlates with the label.
"""

import re

import ftfy

# An apostrophe that was doubled, or decoded with a code page that ftfy cannot reverse.
_CORRUPT_APOSTROPHE = re.compile("''|(?<=[A-Za-z])'?(?:\u00d5|\ufffd|\u0101\u20ac\u2122)(?=[a-z])")


def clean_text(text: str) -> str:
    """Return `text` with mojibake, HTML entities, apostrophes and whitespace normalized."""
    if not text.isascii() or "&" in text:
        text = ftfy.fix_text(text, unescape_html=True).replace("\u2026", "...")
    return " ".join(_CORRUPT_APOSTROPHE.sub("'", text).split())
