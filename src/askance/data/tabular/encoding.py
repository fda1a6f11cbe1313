"""Selection of a text file's codec, and the errors for a file that it cannot decode.

No code page is guessed: detectors confuse Windows-1252 with its neighbours on short files.
"""

import codecs
import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from askance.core.errors import AskanceError

# The UTF-32 LE mark starts with the UTF-16 LE mark, so it is tested first.
_CODECS_BY_BOM = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
    codecs.BOM_UTF8: "utf-8-sig",
}
_EXAMPLE_ENCODINGS = (
    "cp1252", "cp1250", "cp1251", "cp1253", "cp1254", "cp1257", "mac_roman", "gbk", "cp932",
)  # fmt: skip
_HEAD_BYTES, _BLOCK_BYTES = 2**16, 2**22
_NON_ASCII_RUN = re.compile(rb"[\x80-\xff]+")
_NON_ASCII_WORD = re.compile(rb"[A-Za-z]{0,12}[\x80-\xff][A-Za-z\x80-\xff]{0,11}")
_SETTING_HINT = "-S encoding={0}, or --encoding {0} in predict and features"


def select_codec(path: Path, encoding: str | None) -> str:
    """Return the codec of `path`: its Unicode encoding if it has one, and otherwise `encoding`.

    Without `encoding`, the result is UTF-8 and invalid bytes are found only while reading.
    """
    validate_encoding(encoding)
    with path.open("rb") as file:
        head = file.read(_HEAD_BYTES)
    if codec := next((name for bom, name in _CODECS_BY_BOM.items() if head.startswith(bom)), None):
        return codec
    if b"\0" in head:
        if encoding and "\0" not in head.decode(encoding, "ignore"):
            return encoding
        raise AskanceError(
            f"{path} contains NUL bytes, so it is binary or UTF-16 without a byte-order mark. "
            f"Save it as UTF-8 text, or set {_SETTING_HINT.format('utf-16-le')}"
        )
    if not encoding or _is_utf8(path):
        return "utf-8"
    if _is_partly_utf8(path, encoding):
        raise _build_mixed_error(path)
    return encoding


def validate_encoding(encoding: str | None) -> None:
    """Raise `AskanceError` unless `encoding` is None or the name of a text encoding."""
    try:
        "a".encode(encoding or "utf-8")
    except (LookupError, ValueError):
        raise AskanceError(
            "encoding must name a text encoding, such as cp1252, cp1250, mac_roman or gbk; "
            f"got {encoding!r}"
        ) from None


def build_decode_error(path: Path, codec: str) -> AskanceError:
    """Return the error for the first line of `path` that `codec` cannot decode."""
    if codec == "utf-8-sig" or (codec == "utf-8" and _is_partly_utf8(path, "ascii")):
        return _build_mixed_error(path)
    problem = _describe_invalid_line(path, codec)
    if codec in _CODECS_BY_BOM.values():
        return AskanceError(f"{problem}. The file is truncated or corrupt. Export it again")
    examples = [f"{name} gives {word!r}" for word, name in _decode_examples(path).items()]
    return AskanceError(
        f"{problem}. Save it as UTF-8, or set the encoding that decodes it correctly "
        f"({_SETTING_HINT.format('NAME')}): {', '.join(examples) or 'cp1252 is the most common'}"
    )


def _build_mixed_error(path: Path) -> AskanceError:
    return AskanceError(
        f"{_describe_invalid_line(path, 'utf-8')}. Other text in the file is UTF-8, so no value "
        "of encoding decodes all of it. Retype the invalid characters, and save it as UTF-8"
    )


def _describe_invalid_line(path: Path, codec: str) -> str:
    # The two error handlers give different text exactly where bytes are invalid.
    with (
        path.open(encoding=codec, errors="backslashreplace") as escaped,
        path.open(encoding=codec, errors="ignore") as stripped,
    ):
        for number, line in enumerate(escaped, start=1):
            if line != stripped.readline():
                start = max(line.find("\\x") - 60, 0)
                excerpt = " ".join(line[start : start + 120].split())
                return f"{path}, line {number} is not valid {codec}: {excerpt}"
    return f"{path} is not valid {codec}"


def _decode_examples(path: Path) -> dict[str, str]:
    """Return each distinct decoding of the first non-UTF-8 word of `path`, with its encoding."""
    block = next((block for block in _read_non_ascii_blocks(path) if not _decode_utf8(block)), b"")
    words = (match[0] for match in _NON_ASCII_WORD.finditer(block))
    examples: dict[str, str] = {}
    if word := next((word for word in words if not _decode_utf8(word)), None):
        for name in _EXAMPLE_ENCODINGS:
            if "\ufffd" not in block.decode(name, "replace"):
                examples.setdefault(word.decode(name, "ignore"), name)
    return examples


def _is_utf8(path: Path) -> bool:
    return all(map(_decode_utf8, _read_non_ascii_blocks(path)))


def _is_partly_utf8(path: Path, encoding: str) -> bool:
    """Return whether some of the non-ASCII text of `path` is UTF-8 rather than `encoding`.

    A few byte sequences of any code page are valid UTF-8 by chance, such as Czech `déšť` in
    cp1250. They are a minority, and they decode to characters outside that code page.
    """
    code_page = {bytes([byte]).decode(encoding, "ignore") for byte in range(0x80, 0x100)}
    valid_count = total_count = 0
    for block in _read_non_ascii_blocks(path):
        for run, count in Counter(_NON_ASCII_RUN.findall(block)).items():
            text = _decode_utf8(run)
            if not code_page.isdisjoint(text):
                return True
            valid_count, total_count = valid_count + count * bool(text), total_count + count
    return valid_count > total_count / 2


def _decode_utf8(data: bytes) -> str:
    """Return `data` as text, or an empty string if it is not valid UTF-8."""
    try:
        return data.decode()
    except UnicodeDecodeError:
        return ""


def _read_non_ascii_blocks(path: Path) -> Iterator[bytes]:
    with path.open("rb") as file:
        while block := file.read(_BLOCK_BYTES):
            if not block.isascii():
                yield block + file.readline()  # completes a multi-byte character
