"""Finding what would go wrong with an output before the work, not after it."""

from collections.abc import Iterable

from separatrix._runtime.extras import import_extra
from separatrix._tables.atomic import check_destination


def check_report(path: str, inputs: Iterable[str]) -> None:
    check_destination(path, inputs)
    import_extra("matplotlib", "plot")
    import_extra("jinja2", "plot")
