"""Excel and OpenDocument workbooks."""

from bisect import bisect_left, bisect_right
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from zipfile import ZipFile, is_zipfile

import pandas as pd
from python_calamine import CalamineWorkbook, CellError

from askance.core.errors import AskanceError
from askance.data.tabular.table_source import HEADER_SEARCH_ROWS, TableSource
from askance.data.tabular.text import MAX_IN_MEMORY_GB, validate_size
from askance.data.tabular.typed_formats import format_cell, translate_errors
from askance.data.tabular.workbook_patches import (
    UNCOMPUTED_FORMULA,
    SheetLayout,
    format_column_letters,
    patch_workbook,
)


def open_workbook(path: Path) -> list[TableSource]:
    """Return one source for each worksheet of the Excel or OpenDocument workbook `path`."""
    with translate_errors(path, "a workbook"), path.open("rb") as file:
        patched, layouts = None, dict[str, SheetLayout]()
        if is_zipfile(path):
            with ZipFile(path) as archive:
                uncompressed_bytes = sum(member.file_size for member in archive.infolist())
                validate_size(path, uncompressed_bytes, MAX_IN_MEMORY_GB)
                patched, layouts = patch_workbook(archive)
        book = CalamineWorkbook.from_filelike(patched or file)
        sheets = [_Sheet.read(path, book, name, layouts.get(name)) for name in book.sheet_names]
    return [
        TableSource(
            [list(map(_format_value, row)) for row in sheet.rows[:HEADER_SEARCH_ROWS]],
            sheet.read_columns,
            sheet.name,
            validate_columns=sheet.validate_columns,
        )
        for sheet in sheets
    ]


@dataclass(frozen=True)
class _Sheet:
    path: Path
    name: str
    rows: list[list[Any]]
    layout: SheetLayout

    @classmethod
    def read(
        cls, path: Path, book: CalamineWorkbook, name: str, layout: SheetLayout | None
    ) -> "_Sheet":
        """Read the sheet `name`, with a vertically merged cell repeated in each row."""
        has_merges = path.suffix.lower() != ".ods"  # calamine has no merged ranges for OpenDocument
        sheet = book.get_sheet_by_name(name, load_merged_cells=has_merges)
        rows: list[list[Any]] = sheet.to_python(skip_empty_area=False, preserve_errors=True)
        width = len(rows[0]) if rows else 0
        layout = layout or SheetLayout(list(range(len(rows))), list(range(width)))
        for (top, left), (bottom, right) in sheet.merged_cell_ranges if has_merges else ():
            start, column = bisect_left(layout.rows, top), bisect_left(layout.columns, left)
            anchor = layout.rows[start : start + 1] + layout.columns[column : column + 1]
            if left == right and anchor == [top, left]:
                for row in rows[start + 1 : bisect_right(layout.rows, bottom)]:
                    row[column : column + 1] = rows[start][column : column + 1]
        return cls(path, name, rows, layout)

    def read_columns(self, header_row: int, indices: list[int]) -> pd.DataFrame:
        body = self.rows[header_row + 1 :]
        columns = {index: [_format_value(row[index]) for row in body] for index in indices}
        row_indices = pd.Index(self.layout.rows[header_row + 1 : len(self.rows)], dtype=int)
        return pd.DataFrame(columns, row_indices - header_row - 1, dtype="str")

    def validate_columns(self, header_row: int, indices: list[int]) -> None:
        for row_index, row in enumerate(self.rows[header_row + 1 :], header_row + 1):
            for index in indices:
                if problem := _describe_problem(row[index]):
                    letters = format_column_letters(self.layout.columns[index])
                    raise AskanceError(
                        f"{self.path}, sheet {self.name}: cell {letters}"
                        f"{self.layout.rows[row_index] + 1}, in column "
                        f"{_format_value(self.rows[header_row][index])}, {problem}"
                    )


def _describe_problem(value: Any) -> str | None:
    if isinstance(value, CellError):
        return f"is the error {value.value}. Correct or clear it"
    if value == UNCOMPUTED_FORMULA:
        return (
            "is a formula with no stored result. Recalculate the workbook in a spreadsheet "
            "program and save it, or replace the formulas with their values"
        )
    return None


def _format_value(value: Any) -> str:
    return "" if _describe_problem(value) else format_cell(value)
