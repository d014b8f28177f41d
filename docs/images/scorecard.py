"""Draw the pictures of the scorecard guide, from its own table: `python docs/images/scorecard.py`."""

import contextlib
import re
import shlex
import tempfile
from pathlib import Path

from PIL import Image

import separatrix as sx
import separatrix.plot
from separatrix._cli.main import main
from separatrix._report.plots import answers, decisions, style

HERE = Path(__file__).resolve().parent


def shrink(drawn, name):
    Image.open(drawn).convert("RGB").quantize(128, Image.Quantize.MAXCOVERAGE).save(
        HERE / f"scorecard-{name}.png", optimize=True
    )


guide = (HERE.parent / "scorecard.md").read_text("utf-8")
with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
    exec(re.search(r"```python\n(.*?)```", guide, re.DOTALL)[1], {})
    main(shlex.split(re.search(r"^separatrix (fit .*)", guide, re.MULTILINE)[1]), standalone_mode=False)
    model, loans = sx.load("loans.model"), sx.read_table("loans.csv")

    figure = style.new_figure(1, 1)
    sx.plot.coefficients(model, loans, loans["status"], ax=figure.axes[0])
    figure.savefig("drawn.png", dpi=90)
    shrink("drawn.png", "coefficients")

    found = sx.evaluate(model, sx.read_table("loans-2024.csv"))
    classes = answers.Classes(found.classes, found.positive_position)
    figure = style.new_figure(1, 3)
    answers.calibration({"": found.held_out}, classes, figure.axes[0])
    decisions.cost(found.held_out, classes, found.costs, found.cutoff, figure.axes[1])
    decisions.lift(found.lift, classes, figure.axes[2])
    figure.savefig("drawn.png", dpi=80)
    shrink("drawn.png", "evaluation")
