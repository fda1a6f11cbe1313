"""In-memory edits of an XLSX file's XML, for what calamine cannot read faithfully.

It reads an uncomputed formula as an empty cell. It also allocates a sheet's whole bounding
rectangle: 900 MB if there is one stray cell at Z1048576.
"""

import io
import re
from bisect import bisect_left
from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import BinaryIO
from xml.etree import ElementTree
from zipfile import ZipFile

# A Unicode noncharacter, which no text contains, starts the value of a patched cell.
UNCOMPUTED_FORMULA = "\ufdd0formula"
_MAX_DENSE_CELLS, _MIN_DENSITY = 10**6, 0.1
_DIMENSION = re.compile(rb'dimension ref="(?:\w+:)?([A-Z]+)(\d+)"')
_FILLED_CELL = re.compile(rb'<(?:\w+:)?c\b[^>]*? r="([A-Z]+)(\d+)"[^>]*(?<!/)>')
_REFERENCE = re.compile(rb'(<(?:\w+:)?(?:c|row)\b[^>]*? r=")([A-Z]*)(\d+)')
_FORMULA_START = re.compile(rb"[<:]f[ >/]")
_FORMULA_CELL = re.compile(
    rb"<(?P<prefix>(?:\w+:)?)c\b(?P<attributes>[^>]*)>\s*"
    rb"<(?P=prefix)f\b[^>]*?(?:/>|>[^<]*</(?P=prefix)f>)\s*"
    rb"(?:<(?P=prefix)v\s*/>|<(?P=prefix)v>(?P<value>[^<]*)</(?P=prefix)v>)?\s*</(?P=prefix)c>"
)
_TYPE_ATTRIBUTE = re.compile(rb' t="\w*"')


@dataclass(frozen=True)
class SheetLayout:
    """The original index of each row and column of a sheet whose empty ones were removed."""

    rows: list[int]
    columns: list[int]


def patch_workbook(archive: ZipFile) -> tuple[BinaryIO | None, dict[str, SheetLayout]]:
    """Return a patched copy of `archive`, or None if it needs none, and layouts by sheet name."""
    names, patches, layouts = archive.namelist(), {}, {}
    if "xl/workbook.xml" in names:
        # XlsxWriter stores 0 for each formula, and sets this flag. A spreadsheet clears it.
        is_stale = b'fullCalcOnLoad="1"' in archive.read("xl/workbook.xml")
        for sheet, member in _list_sheets(archive).items():
            xml = _mark_uncomputed_formulas(original := archive.read(member), is_stale)
            if _is_sparse(xml):
                xml, layouts[sheet] = _remove_empty_ranges(xml)
            if xml != original:
                patches[member] = xml
    if not patches:
        return None, {}
    with ZipFile(buffer := io.BytesIO(), "w") as copy:
        for name in names:
            copy.writestr(name, patches.get(name) or archive.read(name))
    buffer.seek(0)
    return buffer, layouts


def format_column_letters(index: int) -> str:
    """Return the name of the column with the 0-based `index`: A, B, ..., AA."""
    return (format_column_letters(index // 26 - 1) if index >= 26 else "") + chr(65 + index % 26)


def _parse_column_letters(letters: bytes) -> int:
    return sum((letter - 64) * 26**power for power, letter in enumerate(reversed(letters))) - 1


def _list_sheets(archive: ZipFile) -> dict[str, str]:
    """Return the archive member of each sheet, by the sheet's name."""
    members = {PurePosixPath(name).parts[-2:]: name for name in archive.namelist()}
    relations = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
    targets = {
        link.get("Id"): PurePosixPath(link.attrib["Target"]).parts[-2:] for link in relations
    }
    return {
        sheet.attrib["name"]: members[targets[value]]
        for sheet in ElementTree.fromstring(archive.read("xl/workbook.xml")).iterfind(".//{*}sheet")
        for key, value in sheet.items()
        if key.endswith("}id") and targets.get(value) in members
    }


def _mark_uncomputed_formulas(xml: bytes, is_stale: bool) -> bytes:
    def mark_cell(cell: re.Match[bytes]) -> bytes:
        prefix, attributes, value = cell.group("prefix", "attributes", "value")
        # A formula of type str may have computed an empty string.
        if (value or b't="str"' in attributes) and not (is_stale and value == b"0"):
            return cell[0]
        start = b'<%sc%s t="str">' % (prefix, _TYPE_ATTRIBUTE.sub(b"", attributes))
        return start + b"<%sv>%s</%sv></%sc>" % (
            prefix,
            UNCOMPUTED_FORMULA.encode(),
            prefix,
            prefix,
        )

    return _FORMULA_CELL.sub(mark_cell, xml) if _FORMULA_START.search(xml) else xml


def _is_sparse(xml: bytes) -> bool:
    if not (corner := _DIMENSION.search(xml)):
        return False
    area = (_parse_column_letters(corner[1]) + 1) * int(corner[2])
    return area > _MAX_DENSE_CELLS and xml.count(b"c>") < _MIN_DENSITY * area


def _remove_empty_ranges(xml: bytes) -> tuple[bytes, SheetLayout]:
    cells = _FILLED_CELL.findall(xml)
    rows = sorted({int(row) - 1 for _, row in cells})
    columns = sorted(map(_parse_column_letters, {letters for letters, _ in cells}))

    def move_reference(reference: re.Match[bytes]) -> bytes:
        start, letters, row = reference.groups()
        if letters:
            column = bisect_left(columns, _parse_column_letters(letters))
            letters = format_column_letters(column).encode()
        return b"%s%s%d" % (start, letters, bisect_left(rows, int(row) - 1) + 1)

    return _REFERENCE.sub(move_reference, xml), SheetLayout(rows, columns)
