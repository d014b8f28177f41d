"""Reading, typing, encoding and writing tables.

A file becomes a matrix in three steps:

1. `sources` gives a `Table` of cells as they were found, a batch at a time. For text it goes through
   `packing`, `decoding`, `dialect`, `header` and `delimited`.
2. In training, `kinds` says what each column holds, and `quantities`, `categories` or `words` describes
   how it is written, as a `Reading`. A model stores those, and the same modules read new tables by them.
3. `encoder` learns each column's `profiles`, from which come the `columns` and `formulas` that make numbers.
"""
