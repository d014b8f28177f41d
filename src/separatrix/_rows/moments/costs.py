"""What the moments passes take on one core, in nanoseconds, as measured. It only decides how they are shared out."""

MOST_CHUNKS = 16  # For a pass whose chunks write apart. More would not make it faster.
MOST_PARTIAL_SUMS = 32
PARTIAL_SUM_SHARE = 16  # All partial sums together take at most one part in so many of the input's size.


def n_partial_sums(input_size: int, sum_size: int) -> int:
    """Each chunk of a summing pass fills an array of its own."""
    return max(2, min(MOST_PARTIAL_SUMS, input_size // (PARTIAL_SUM_SHARE * sum_size)))


def dense_sum_row(width: int) -> float:
    return 2 + width / 6


def dense_product_row(width: int) -> float:
    return 10 + width * (width + 64) / 100


def sparse_product_row(n_entries: float) -> float:
    return 20 + n_entries**2 / 2


def diagonal_score_row(width: int, n_classes: int) -> float:
    return width * (0.3 + n_classes / 30)


def whitened_score_row(width: int, n_classes: int) -> float:
    return n_classes * width * (width + 16) / 100


def category_score_row(width: int, n_classes: int) -> float:
    return width * (1 + n_classes / 16)


def row_gram_entry(n_vectors: int) -> float:
    return 1 + n_vectors / 8
