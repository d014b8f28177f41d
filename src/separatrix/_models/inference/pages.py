"""Tables under a title, as plain text and as HTML. Every string is taken as text, never as markup."""

import textwrap
from collections.abc import Sequence
from html import escape
from typing import NamedTuple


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

    def html(self) -> str:
        caption = f'<caption style="{_LEFT}">{escape(self.caption)}</caption>' if self.caption else ""
        head = f"<thead>{_html_row('th', self.headings)}</thead>" if any(self.headings) else ""
        return f"<table>{caption}{head}<tbody>{''.join(_html_row('td', row) for row in self.rows)}</tbody></table>"


class Page(NamedTuple):
    title: str
    sections: Sequence[Section]
    notes: Sequence[str]

    def text(self) -> str:
        notes = "\n".join(textwrap.fill(_printable(note), 100, subsequent_indent="  ") for note in self.notes)
        return "\n\n".join(filter(None, [_printable(self.title), *map(Section.text, self.sections), notes]))

    def html(self) -> str:
        tables = "".join(map(Section.html, self.sections))
        notes = "".join(f"<p>{escape(note)}</p>" for note in self.notes)
        # The classes keep a notebook from reading dollar signs as mathematics.
        return f'<div class="tex2jax_ignore mathjax_ignore"><p><b>{escape(self.title)}</b></p>{tables}{notes}</div>'


_LEFT = "text-align: left"


def _html_row(tag: str, cells: Sequence[str]) -> str:
    styles = [_LEFT, *["text-align: right"] * (len(cells) - 2), _LEFT]
    marked = (f'<{tag} style="{style}">{escape(cell)}</{tag}>' for style, cell in zip(styles, cells, strict=True))
    return f"<tr>{''.join(marked)}</tr>"


def _printable(text: str) -> str:
    """Line breaks and terminal controls, spelt out."""
    return text if text.isprintable() else "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)
