"""The bytes of a model file: a preamble, JSON, arrays and a checksum. docs/model-file.md has the layout."""

import hashlib
import json
import math
import os
import struct
from collections.abc import Sequence
from typing import Any, BinaryIO

import numpy as np

from separatrix._runtime.arrays import Array, aligned_empty

FORMAT = 2
LONGEST_JSON = 64 << 20
DTYPES = {np.dtype(code).newbyteorder("<").str for code in "?bhiqBHIQefd"}

_MAGIC = b"separatrix model"
_PREAMBLE = struct.Struct("<16sQQQ")  # The magic, the format, and the lengths of the JSON and of the file.
_CHECKSUM_SIZE = hashlib.sha256().digest_size
_ALIGNMENT = 64
_MOST_DIMENSIONS = 8
_LONGEST_AXIS = 2**48


def write_container(file: BinaryIO, content: Any, arrays: Sequence[Array]) -> None:
    arrays = [np.asarray(array, array.dtype.newbyteorder("<"), order="C") for array in arrays]
    index = [{"dtype": array.dtype.str, "shape": array.shape} for array in arrays]
    text = json.dumps({"content": content, "arrays": index}, allow_nan=False, separators=(",", ":")).encode()
    if len(text) > LONGEST_JSON:
        raise ValueError(f"The model's names and categories take more than the limit of {LONGEST_JSON >> 20} MB.")
    pieces: list[Any] = [text]
    end = _PREAMBLE.size + len(text)
    for array in arrays:
        padding = -end % _ALIGNMENT
        pieces += [bytes(padding), array.reshape(-1).view(np.uint8)]
        end += padding + array.nbytes
    checksum = hashlib.sha256()
    for piece in [_PREAMBLE.pack(_MAGIC, FORMAT, len(text), end + _CHECKSUM_SIZE), *pieces]:
        checksum.update(piece)
        file.write(piece)
    file.write(checksum.digest())


def read_verified(file: BinaryIO) -> Array:
    """The bytes before the checksum, once the format, the length and the checksum are right."""
    preamble = file.read(_PREAMBLE.size)
    if not preamble or not _MAGIC.startswith(preamble[: len(_MAGIC)]):
        raise ValueError("is not a separatrix model file")
    if len(preamble) < _PREAMBLE.size:
        raise ValueError("is damaged: it is truncated")
    _, version, _, length = _PREAMBLE.unpack(preamble)
    if version > FORMAT:
        raise ValueError(f"has the newer format {version}, and this version reads up to {FORMAT}: upgrade separatrix")
    if length != (size := file.seek(0, os.SEEK_END)):
        raise ValueError(f"is damaged: it is truncated or altered, with {size:,} bytes in place of {length:,}")
    body = aligned_empty(max(size - _CHECKSUM_SIZE, 0), np.uint8)
    file.seek(0)
    file.readinto(body)  # type: ignore[attr-defined]
    if hashlib.sha256(body.data).digest() != file.read():
        raise ValueError("is damaged or altered: its checksum does not match")
    return body


def unpack(body: Array) -> tuple[Any, list[Array], int]:
    """The content, the arrays and the format. The arrays are views of `body`, and so take no more memory."""
    _, file_format, length, _ = _PREAMBLE.unpack_from(body.data)
    if length > LONGEST_JSON:
        raise ValueError("its JSON is too long")
    end = _PREAMBLE.size + length
    document = json.loads(body[_PREAMBLE.size : end].tobytes())
    arrays = []
    for entry in document["arrays"]:
        dtype = entry["dtype"]
        shape = entry["shape"]
        if (
            dtype not in DTYPES
            or len(shape) > _MOST_DIMENSIONS
            or not all(type(size) is int and 0 <= size < _LONGEST_AXIS for size in shape)
        ):
            raise ValueError("an array has an unknown type or shape")
        start = end + -end % _ALIGNMENT
        end = start + math.prod(shape) * np.dtype(dtype).itemsize
        if end > len(body):
            raise ValueError("an array runs past the end of the file")
        arrays.append(body[start:end].view(dtype).reshape(shape))
    if end != len(body):
        raise ValueError("its arrays do not fill the file")
    return document["content"], arrays, file_format
