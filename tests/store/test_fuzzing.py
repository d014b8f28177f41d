"""A file that another program rewrote, checksum and all, is refused or is a model that works."""

import contextlib
import copy
import random
import warnings
from pathlib import Path

import numpy as np
import pytest
from store.examples import outputs, rows_for

from separatrix import load
from separatrix._store.container import read_verified, unpack, write_container
from separatrix._store.migrations import migrate

FILES = sorted(Path(__file__).with_name("format-1").glob("*.model"))
VALUES = [
    None,
    True,
    False,
    0,
    1,
    -1,
    2,
    10**12,
    10**400,
    0.5,
    -1e308,
    "",
    "linear",
    "precomputed",
    [],
    [[]],
    [1, 2],
    {},
]
VALUES += [{"float": "nan"}, {"float": "inf"}, {"array": 0}, {"array": -1}, {"tuple": []}, {"dict": []}, {"texts": []}]
DRAWS = 15


def places(node):
    """Every container in the JSON, with each of its keys. Long lists lend only their first items."""
    for key in list(node)[:40] if isinstance(node, dict) else range(min(len(node), 3)):
        yield node, key
        if isinstance(node[key], dict | list):
            yield from places(node[key])


def change_the_json(content, arrays, rng):
    spots = list(places(content))
    (node, key), (other, other_key) = rng.choice(spots), rng.choice(spots)
    if rng.random() < 0.2:
        del node[key]
    else:
        node[key] = copy.deepcopy(other[other_key] if rng.random() < 0.2 else rng.choice(VALUES))


def change_an_array(content, arrays, rng):
    array = arrays[place := rng.randrange(len(arrays))]
    poked = array.copy()
    if array.size:
        poked.flat[rng.randrange(array.size)] = np.array(rng.choice([-1, 0, 1, 2**31 - 1])).astype(array.dtype)
    retyped = array.astype(rng.choice(["?", "u1", "i4", "u8", "f2", "f4", "f8"]))
    arrays[place] = rng.choice([poked, retyped, array.T, array.ravel(), array[None], array[:0], array[..., :-1]])


@pytest.mark.parametrize("file", FILES, ids=lambda file: file.stem)
def test_a_rewritten_file_is_refused_or_answers_every_row(file, tmp_path):
    with file.open("rb") as opened:
        content, arrays, file_format = unpack(read_verified(opened))
    migrate(content, arrays, file_format)
    original = content, arrays
    rng, path, rows = random.Random(file.stem), tmp_path / "a.model", rows_for(file.stem.replace("-", " "))
    for _ in range(DRAWS):
        content, arrays = copy.deepcopy(original)
        with warnings.catch_warnings(action="ignore"):  # Absurd numbers may overflow.
            rng.choice([change_the_json, change_the_json, change_an_array])(content, arrays, rng)
            with path.open("wb") as opened:
                write_container(opened, content, arrays)
            try:
                model, refusal = load(path), None
            except ValueError as error:
                model, refusal = None, str(error)
            if refusal:
                assert refusal.startswith(f"{path} is not a valid model file: ")
                continue
            with contextlib.suppress(ValueError):  # It may now be a model of other columns.
                assert all(answer.shape[0] == 60 for answer in outputs(model, rows).values())
