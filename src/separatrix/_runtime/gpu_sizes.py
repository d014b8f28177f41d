"""Sizes that suit a GPU. They stand together so that the tests can shrink them for Numba's simulator."""

WARP_THREADS = 32
TILE_WARPS = 8  # In a block that computes a tile of kernel values.
MAX_BLOCK_WARPS = 32
RUN = 4  # Numbers that one instruction moves.
STRIDE_THREADS = 128  # In a block whose threads stride over items.
MAX_STRIDE_BLOCKS = 2**20
SPARSE_THREADS = 256  # In a block of a sparse product.
SELECTION_THREADS = 128  # In a block that selects a working set.
MAX_WORKING_SET = 4096  # The variables that one block can hold in its registers.
MIN_SHRINKING_SIZE = 30_000  # With fewer variables, setting the settled ones aside saves less than it costs.
MIN_CHOLESKY_SIZE = 400  # A smaller matrix is factored sooner in main memory.
