"""Add a file to the present format's folder for each kind of model that has none, with its answers.

A file that exists is left alone: it stands for those that users have saved.
"""

import json
import warnings
from pathlib import Path

from examples import VARIANTS, fitted, outputs

from separatrix import save
from separatrix._store.container import FORMAT

FOLDER = Path(__file__).with_name(f"format-{FORMAT}")

if __name__ == "__main__":
    warnings.simplefilter("ignore")
    FOLDER.mkdir(exist_ok=True)
    for name in VARIANTS:
        path = FOLDER / f"{name.replace(' ', '-')}.model"
        if not path.exists():
            model, rows = fitted(name)
            save(model, path)
            answers = {method: values[::10].tolist() for method, values in outputs(model, rows).items()}
            with (FOLDER / "answers.jsonl").open("a") as file:
                print(json.dumps([path.stem, answers]), file=file)
