"""How the cells of a text file are separated and quoted."""

import re
import statistics
from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace
from functools import cached_property

import polars as pl

from separatrix._tables.options import ReadOptions

_SEPARATORS = ",;\t|"
_UNUSUAL_QUOTING = re.compile(r"""\\"|(?:^|[,;\t|])'[^'\n]*'(?:[,;\t|]|$)""", re.MULTILINE)
_QUOTED_BY_RULE = re.compile(r'\A"[^"\n]+"[,;\t|]"|[,;\t|\n]"[^"\n]+""')  # In the header, or with a quote doubled.
_NO_SEPARATOR = "\x1f"
_TITLE_LINES = 5
_SAMPLE = 20_000  # Characters.
_SPACED_CELL = r'"(?:[^"\n]|"")*"|[^\s]+'
_WIDELY_SPACED_CELL = r'"(?:[^"\n]|"")*"|[^\s]+(?: [^\s]+)*'
_CONSISTENT = 0.8  # The share of lines that must agree on the number of cells, for spaces to be the separator.
_FEWEST_SWALLOWED = 6  # Separators between two stray quotes. Fewer could be the punctuation of a real cell.

# Inside a cell, these stand for a separator, a line end and a quote. Unicode reserves them for such use.
MASKS = "\ufdd0\ufdd1\ufdd2"


@dataclass(frozen=True)
class Dialect:
    separator: str = ","
    quotes: str = '"'
    backslash: bool = False  # Whether it escapes the character after it, between quotes.
    spaced_cell: str | None = None  # If columns are lined up with spaces, the pattern of a cell.
    usual_width: int | None = None  # Of the rows, unless the file's writer plainly followed the rules of quoting.
    comment: str | None = None  # What a line starts with if it is to be left blank.

    def with_separators(self, block: str) -> str:
        """With a separator in place of the spaces that line columns up, and without comments."""
        if self.comment and self.comment in block:
            block = re.sub(rf"(?m)^ *{re.escape(self.comment)}.*", "", block)
        if not self.spaced_cell:
            return block
        lines = pl.Series([block]).str.replace_all(r"(?m)^[^\S\n]+|[^\S\n]+$", "")
        return lines.str.replace_all(rf"({self.spaced_cell})[^\S\n]*", "$1\t").str.replace_all("\t\n", "\n").item()

    def rows_of(self, block: str) -> tuple[str, str]:
        """The whole rows, one to a line, and the rest, which begins a row with an open quote."""
        if not any(quote in block for quote in self.quotes + '"'):
            return block, ""
        if self.quotes != '"' or self.backslash:
            return self.masked(block)
        separator = rf"\x{{{ord(self.separator):x}}}"
        between_separators = rf'(?:[^"{separator}]|"")*'
        if self.separator == "\t":
            one_line = rf'(?:[^"{separator}\n]|"")*'
            any_lines = between_separators
        else:
            one_line = r'(?:[^"\n]|"")*'
            any_lines = f"{between_separators}(?:{separator}{between_separators}){{0,{_FEWEST_SWALLOWED - 1}}}"
        if _is_all_cells(block, separator, one_line):
            return block, ""
        parts = block.split('"')  # Every other part is inside quotes, if quotes only ever enclose cells.
        if not _is_all_cells(block + '"' * (len(parts) % 2 == 0), separator, f"(?:{one_line}|{any_lines})"):
            return self.masked(block)
        parts[1::2] = "\0".join(parts[1::2]).replace("\n", MASKS[1]).split("\0")
        rows, line_end, rest = '"'.join(parts).rpartition("\n")
        return rows + line_end, rest.replace(MASKS[1], "\n")

    def masked(self, block: str) -> tuple[str, str]:
        """As `rows_of`, but slower and leaving no quotes. One that does not enclose a cell is part of its text."""
        rest = ""

        def unquote(match: re.Match[str]) -> str:
            nonlocal rest
            quote = match["quote"]
            content = match["content"]
            if "\n" in content or self.separator in content:
                if self._is_stray(match):
                    return match[0]
                if match["close"] is None:
                    rest = match[0][1:]
                    return match[0][0]
                content = content.replace(self.separator, MASKS[0]).replace("\n", MASKS[1])
            if self.backslash and "\\" in content:
                content = re.sub(r"\\(['\"\\%])", r"\1", content)
            return match[0][0] + (content.replace(2 * quote, quote) or " ")

        rows = self._quoted_cell.sub(unquote, "\n" + block)[1:].replace('"', MASKS[2])
        end = rows.rfind("\n") + 1
        return rows[:end], rows[end:] + rest

    def cells_of(self, masked_row: str) -> list[str]:
        cells = masked_row.split(self.separator)
        unmasked = str.maketrans(MASKS, self.separator + '\n"')
        return cells if masked_row.isascii() else [cell.translate(unmasked) for cell in cells]

    @cached_property
    def _quoted_cell(self) -> re.Pattern[str]:
        edge = re.escape(self.separator) + r"\n"
        escaped, special = (r"|\\.", r"\\") if self.backslash else ("", "")
        others = rf"|(?!(?P=quote))[{self.quotes}]" if len(self.quotes) > 1 else ""
        content = rf"(?:[^{self.quotes}{special}]++|(?P=quote){{2}}{escaped}{others})*+"
        return re.compile(
            rf"[{edge}] *+(?P<quote>[{self.quotes}])(?P<content>{content})(?:(?P<close>(?P=quote)) *(?=[{edge}])|\Z)",
            re.DOTALL,
        )

    def _is_stray(self, match: re.Match[str]) -> bool:
        """Whether the lines that a pair of quotes spans are whole rows by themselves."""
        content = match["content"]
        block = match.string
        if match["quote"] == "'" and "\n" in content:
            return True
        if self.usual_width is None:
            return False
        n_inside = content.count(self.separator)
        if self.separator == "\t":
            is_suspect = n_inside > 0 or (match["close"] is None and content.find("\n") == len(content) - 1)
        else:
            is_suspect = n_inside >= _FEWEST_SWALLOWED and self.usual_width > 2 and "\n" in content
        if not is_suspect:
            return False
        lines = block[block.rfind("\n", 0, match.start() + 1) + 1 : block.find("\n", match.end() - 1)].split("\n")
        return all(line.count(self.separator) == self.usual_width - 1 for line in lines if line.strip())


def find_dialect(lines: list[str], wanted: Collection[str], options: ReadOptions) -> Dialect:
    """The dialect of a file's first lines."""
    lines = [line for line in lines if line.strip()]
    marks = options.separator or "".join(dict.fromkeys(_SEPARATORS + (options.trained.separator or "")))
    if marks == " ":
        return Dialect("\t", spaced_cell=_spaced_cell(lines) or _SPACED_CELL)
    marks = marks.replace(" ", "")
    usual_marks = [mark for mark in marks if 2 * sum(mark in line for line in lines) >= len(lines)]
    if not options.separator and _is_one_column(lines, wanted):
        return Dialect(_NO_SEPARATOR)
    may_be_spaced = not usual_marks or (usual_marks == ["\t"] and _tabs_only_pad(lines))
    if may_be_spaced and not options.separator and (cell := _spaced_cell(lines)):
        return Dialect("\t", spaced_cell=cell)
    dialect = _sniffed("".join(lines)[:_SAMPLE], _marks_of_header(lines, wanted, marks) or marks)
    if _QUOTED_BY_RULE.search("".join(lines)):
        return dialect
    return replace(dialect, usual_width=_commonest(line.count(dialect.separator) + 1 for line in lines))


def _is_all_cells(block: str, separator: str, quoted: str) -> bool:
    """Whether each cell has no quote, or is the pattern `quoted` between quotes."""
    cell = rf'(?:[^"{separator}\n]*|"{quoted}")'
    return pl.Series([block]).str.contains(rf"\A{cell}(?:[{separator}\n]{cell})*\z").item()


def _is_one_column(lines: list[str], wanted: Collection[str]) -> bool:
    """Whether the first line is the only name wanted, and is not a title above a header that has the name too."""
    names = [name.casefold() for name in wanted]
    if ["".join(lines[:1]).strip(' "\n').casefold()] != names:
        return False
    return not any(
        names[0] in re.split(rf'\s*[{_SEPARATORS}"\n]\s*', line.casefold()) for line in lines[1:_TITLE_LINES]
    )


def _marks_of_header(lines: list[str], wanted: Collection[str], marks: str) -> str:
    """Those that cut the wanted names out of the first line. Another may be common in a column of lists."""
    names = {name.casefold() for name in wanted}
    first = "".join(lines[:1]).casefold()
    return "".join(
        mark
        for mark in marks
        if names
        and all(mark in line for line in lines[:2])
        and names <= {cell.strip(' "\n') for cell in first.split(mark)}
    )


def _sniffed(sample: str, marks: str) -> Dialect:
    sample = sample[: sample.rfind("\n") + 1] or sample
    present = [mark for mark in marks if mark in sample] or [marks[0]]
    if len(present) == 1 and not _UNUSUAL_QUOTING.search(sample):
        return Dialect(present[0])
    import clevercsv  # Slow to import, and there is often nothing to choose between.

    found = clevercsv.Sniffer().sniff(sample, present)
    if found is None:
        raise ValueError("It is not clear what separates the cells. Say which character with --separator.")
    return Dialect(found.delimiter or present[0], "'" if found.quotechar == "'" else '"', found.escapechar == "\\")


def _spaced_cell(lines: list[str]) -> str | None:
    """The pattern under which most lines have equally many cells, as has the header, but for a column of row names."""
    agreement = {}
    for pattern in (_SPACED_CELL, _WIDELY_SPACED_CELL):
        widths = pl.Series(lines, dtype=pl.String).str.count_matches(pattern).to_list()
        usual = _commonest(widths[1:] or widths)
        has_header = widths[:1] == [usual] or (usual > 2 and not {usual - 1, usual}.isdisjoint(widths[:_TITLE_LINES]))
        if usual > 1 and has_header and widths.count(usual) + 1 >= _CONSISTENT * len(widths):
            agreement[pattern] = widths.count(usual)
    return max(agreement, key=agreement.__getitem__, default=None)


def _tabs_only_pad(lines: list[str]) -> bool:
    """Whether any white space splits the lines evenly, where tabs alone do not, or leave runs of spaces in cells."""
    body = [re.sub(r'"[^"\n]*"', "_", line) for line in lines[_TITLE_LINES:] or lines]
    if any('"' in line for line in body):
        return False
    widths = {len(line.split()) for line in body}
    tabbed_widths = {line.rstrip().count("\t") + 1 for line in body}
    has_gaps = all(re.search(r"\S  +\S", line) for line in body)
    return len(widths) == 1 and widths != tabbed_widths and (len(tabbed_widths) > 1 or has_gaps)


def _commonest(widths: Iterable[int]) -> int:
    return statistics.mode([*widths] or [1])
