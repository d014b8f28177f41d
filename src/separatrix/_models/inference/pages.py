"""Tables under a title, as plain text, Markdown and HTML. Every string is taken as text, never as markup."""

import math
import re
import textwrap
from collections.abc import Sequence
from html import escape
from typing import NamedTuple

_NOTE_WIDTH = 100
_LEFT = "text-align: left"
# Characters that could start markup, a link or mathematics.
_MARKDOWN_SPECIALS = re.compile(r"[\\`*_\[\]<>|&~$#@]|:(?=//)|(?<=www)\.")
# Numbers outside these limits are printed with an exponent.
_LEAST_PLAIN = 0.001
_MOST_PLAIN = 1e5
_LEAST_PLAIN_P = 1e-4
_LEAST_P = 1e-300  # Below this a p-value is given as a bound.


class Section(NamedTuple):
    """Its first and last columns hold words, and those between them numbers."""

    caption: str
    headings: Sequence[str]
    rows: Sequence[Sequence[str]]

    def text(self) -> str:
        rows = [[_printable(cell) for cell in row] for row in ([self.headings] * any(self.headings) + [*self.rows])]
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        lines = [
            "  ".join([first.ljust(widths[0]), *map(str.rjust, numbers, widths[1:]), last]).rstrip()
            for first, *numbers, last in rows
        ]
        return "\n".join(filter(None, [_printable(self.caption), *lines]))

    def markdown(self) -> str:
        width = len(self.rows[0]) if self.rows else len(self.headings)
        headings = [*map(_markdown_text, self.headings)] or [""] * width
        alignments = [":--", *["--:"] * (width - 2), ":--"]
        rows = [headings, alignments, *(map(_markdown_text, row) for row in self.rows)]
        table = "\n".join(f"| {' | '.join(row)} |" for row in rows)
        return f"**{_markdown_text(self.caption)}**\n\n{table}" if self.caption else table

    def html(self) -> str:
        caption = f'<caption style="{_LEFT}">{escape(self.caption)}</caption>' if self.caption else ""
        head = f"<thead>{_html_row('th', self.headings)}</thead>" if any(self.headings) else ""
        return f"<table>{caption}{head}<tbody>{''.join(_html_row('td', row) for row in self.rows)}</tbody></table>"


class Page(NamedTuple):
    title: str
    sections: Sequence[Section]
    notes: Sequence[str] = ()

    def text(self) -> str:
        notes = "\n".join(textwrap.fill(_printable(note), _NOTE_WIDTH, subsequent_indent="  ") for note in self.notes)
        return "\n\n".join(filter(None, [_printable(self.title), *map(Section.text, self.sections), notes]))

    def markdown(self) -> str:
        parts = [f"## {_markdown_text(self.title)}", *map(Section.markdown, self.sections)]
        return "\n\n".join([*parts, *map(_markdown_text, self.notes)]) + "\n"

    def html(self) -> str:
        tables = "".join(map(Section.html, self.sections))
        notes = "".join(f"<p>{escape(note)}</p>" for note in self.notes)
        # The classes keep a notebook from reading dollar signs as mathematics.
        return f'<div class="tex2jax_ignore mathjax_ignore"><p><b>{escape(self.title)}</b></p>{tables}{notes}</div>'


def format_number(value: float) -> str:
    if math.isnan(value):
        return ""
    return f"{value:.4f}" if value == 0 or _LEAST_PLAIN <= abs(value) < _MOST_PLAIN else f"{value:.3e}"


def format_p_value(p: float) -> str:
    if math.isnan(p):
        return ""
    return f"{p:.4f}" if p >= _LEAST_PLAIN_P else f"{p:.1e}" if p >= _LEAST_P else f"<{_LEAST_P}"


def format_unit(unit: float) -> str:
    return f"{unit:,.10g}"


def _html_row(tag: str, cells: Sequence[str]) -> str:
    styles = [_LEFT, *["text-align: right"] * (len(cells) - 2), _LEFT]
    marked = (f'<{tag} style="{style}">{escape(cell)}</{tag}>' for style, cell in zip(styles, cells, strict=True))
    return f"<tr>{''.join(marked)}</tr>"


def _markdown_text(text: str) -> str:
    """Entities, unlike a backslash, keep HTML inert in every dialect."""
    return _MARKDOWN_SPECIALS.sub(
        lambda match: escape(match[0]) if match[0] in "<>&" else f"\\{match[0]}", _printable(text)
    )


def _printable(text: str) -> str:
    """Line breaks and terminal controls, spelt out."""
    return text if text.isprintable() else "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)
