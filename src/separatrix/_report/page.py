"""What the reports share. Each is one HTML page that runs no script and loads nothing."""

import base64
import io
import warnings
from collections.abc import Callable
from importlib.metadata import version
from pathlib import Path
from typing import Any, NamedTuple

from separatrix._report.plots import style
from separatrix._runtime.extras import import_extra


class Picture(NamedTuple):
    name: str
    source: str | None
    failure: str = ""


def fill(template: str, *, source: str, **values: Any) -> str:
    """Every value is escaped. `source` is the table's path, of which only the last part is shown."""
    jinja2 = import_extra("jinja2", "plot")
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__), autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True
    )
    shown = "" if source == "X" else Path(source).name
    return str(environment.get_template(template).render(source=shown, version=version("separatrix"), **values))


def picture(name: str, draw: Callable[..., Any], *arguments: Any) -> Picture:
    figure = style.new_figure(1, 1)
    file = io.BytesIO()
    with style.text_as_text(), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # The browser's fonts will draw it.
        try:
            draw(*arguments, ax=figure.axes[0])
        except ValueError as error:  # One picture that the table does not suit must not cost the whole page.
            return Picture(name, None, str(error))
        figure.savefig(file, format="svg", dpi=160, metadata=dict.fromkeys(["Date", "Creator", "Format", "Type"]))
    return Picture(name, "data:image/svg+xml;base64," + base64.b64encode(file.getvalue()).decode())
