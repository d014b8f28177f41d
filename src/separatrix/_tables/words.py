"""Free text, as the words in it."""

import polars as pl

from separatrix._tables import text
from separatrix._tables.cells import Cells
from separatrix._tables.spellings import MISSING

# Scripts that put no spaces between words. Their single characters, and pairs of them, stand in for words.
_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}ー\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"
_TOKEN = rf"[{_UNSPACED}]\p{{M}}*|[\p{{L}}\p{{M}}\p{{N}}--{_UNSPACED}]+|\p{{Sc}}|\p{{Emoji_Presentation}}"

_EXAMINED = 1_000  # Cells.
_SENTENCE = 5  # Words, on average.
_PHRASE = 2.5  # Enough, if the words are not capitalised like the parts of a name or an address.
_UNSPACED_PHRASE = 6  # Characters, which is more than a person's name has.
_FEWEST_DISTINCT = 15
_DISTINCT_SHARE = 0.2  # The long answers of a questionnaire repeat far more.


def is_free_text(column: pl.Series) -> bool:
    """Whether the cells have several words each, and are too varied to be categories."""
    cells = column.gather_every(len(column) // _EXAMINED + 1) if len(column) > _EXAMINED else column
    if cells.n_unique() < _FEWEST_DISTINCT:
        return False
    cells = cells.filter(cells.str.len_bytes() > 0)
    is_own = cells.is_unique()
    if is_own.sum() >= max(_FEWEST_DISTINCT, cells.n_unique() / 2):  # Stock answers, such as "None", may be most cells.
        cells = cells.filter(is_own)
    n_wordings = cells.str.replace_all(r"\d+", "").n_unique()  # Cells such as "item 17 of the list" are codes.
    if n_wordings < _FEWEST_DISTINCT or cells.n_unique() < _DISTINCT_SHARE * len(cells):
        return False
    n_unspaced = int(cells.str.count_matches(f"[{_UNSPACED}]").sum())
    n_words = int(cells.str.count_matches(r"(?:^|\s)[^\s\p{L}]?\p{L}").sum()) + n_unspaced / 2
    n_capitalised = int(cells.str.count_matches(r"(?:^|\s)[^\s\p{L}]?\p{Lu}").sum())
    if n_unspaced > n_words:
        return n_unspaced >= _UNSPACED_PHRASE * len(cells)
    is_like_names = 2 * n_capitalised > n_words
    return n_words >= (_SENTENCE if is_like_names else _PHRASE) * len(cells)


def read(cells: Cells, missing: tuple[str, ...] | None) -> pl.Series:
    """The cells as they were written, and null where one is missing."""
    cells.refuse_structures()
    column = cells.values.cast(pl.String)
    spellings = MISSING if missing is None else missing
    short = column.filter(column.str.strip_chars().str.len_chars() <= max(map(len, spellings), default=0)).unique()
    return column.set(column.is_in(short.filter(text.is_missing(short, spellings)).implode()).fill_null(False), None)


def words_in(column: pl.Series) -> pl.DataFrame:
    """A `row` and a `word` for each occurrence, in small letters."""
    tokens = pl.col("word").str.normalize("NFKC").str.to_lowercase().str.extract_all(_TOKEN)
    cells = column.cast(pl.String).alias("word").to_frame().with_row_index("row")
    words = cells.with_columns(tokens).explode("word").drop_nulls()
    if not cells["word"].str.contains(f"[{_UNSPACED}]").any():
        return words
    word = pl.col("word")
    row = pl.col("row")
    is_unspaced = word.str.contains(f"^[{_UNSPACED}]")
    starts_pair = is_unspaced & is_unspaced.shift(-1) & (row == row.shift(-1))
    return pl.concat([words, words.select(row, pl.when(starts_pair).then(word + word.shift(-1))).drop_nulls()])
