"""Text as editors, spreadsheets and shells save it."""

import re

from spikepod.sources.faults import BadData, quoted

UNREADABLE = "\ufffd"

_ENCODINGS = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252")
_CONTROLS = re.compile(r"[\x01-\x08\x0e-\x19\x1c-\x1f]")
_PLAIN = b"\t\n\r" + bytes(range(32, 127))
# A word of another script, as Windows-1252 shows it: êîøêà.
_GARBLED = re.compile(r"\b(?![äöüåæøéèàßÄÖÜÅÆØÉ]+\b)[À-ÿ]{3,}\b")


def encoding_of(content: bytes) -> str:
    """UTF-8, UTF-16, UTF-32 or Windows-1252.

    Words of any other encoding decode to `UNREADABLE`, which matters only if they are used.
    """
    import chardet

    found = chardet.detect(content, max_bytes=len(content) + 1, include_encodings=_ENCODINGS)
    encoding = found["encoding"] or "utf-8"
    if encoding == "Windows-1252" and _GARBLED.search(content.decode(encoding, "replace")):
        # Such a label must be refused, and such a comment must leave the UTF-8 around it whole.
        return "utf-8"
    return encoding


def decode(content: bytes) -> str:
    """Text with plain line ends."""
    text = content.decode(encoding_of(content), "replace").removeprefix("\ufeff")
    if "\r" in text:
        text = text.replace("\r\r\n", "\n").replace("\r\n", "\n").replace("\r", "\n")
    text = text.rstrip("\x1a")
    if text[:100].lstrip().startswith("```"):  # pasted from a chat or a README
        text = re.sub(r"(?m)^[ \t]*```.*$", "", text)
    return text


def is_text(head: bytes) -> bool:
    """Whether a file that starts with these bytes is text."""
    if not head.translate(None, _PLAIN):
        return True
    text = decode(head)
    return not _CONTROLS.search(text) and text.count("\0") <= len(text) // 10


def check_readable(text: str) -> None:
    """Refuse text that `decode` could not read."""
    if UNREADABLE in text:
        raise BadData(f"{quoted(text)} is in an unknown text encoding; save the file as UTF-8")
