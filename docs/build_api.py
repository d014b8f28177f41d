"""Write docs/api.md from the docstrings: `python docs/build_api.py`."""

import inspect
import re
from pathlib import Path

import separatrix
from separatrix import plot

PAGE = Path(__file__).with_name("api.md")


def signature(name, function):
    parameters = inspect.signature(function).parameters.values()
    plain = [one.replace(annotation=one.empty) for one in parameters if one.name != "self"]
    return f"{name}{inspect.Signature(plain)}"


def markdown(docstring):
    """NumPy's sections become lists."""
    prose, *sections = re.split(r"^(\w[\w ]*)\n-{3,}\n", inspect.cleandoc(docstring or ""), flags=re.MULTILINE)
    parts = [prose.strip()]
    for title, body in zip(sections[::2], sections[1::2], strict=True):
        entries = (entry.partition("\n") for entry in re.split(r"\n(?=\S)", body.strip()))
        lines = [f"- `{head}`{': ' * bool(text.strip())}{' '.join(text.split())}" for head, _, text in entries]
        parts.append(f"{title}:\n\n" + "\n".join(lines))
    return "\n\n".join(parts)


def own_methods(kind):
    """Each public method that this package defines, with the class that does."""
    for name in sorted(name for name in dir(kind) if not name.startswith("_")):
        owner = next(base for base in kind.__mro__ if name in vars(base))
        method = getattr(kind, name)
        if (
            owner.__module__.startswith("separatrix")
            and inspect.isfunction(method)
            and "separatrix" in method.__module__
        ):
            yield name, method, owner


def describe(name, thing, described):
    yield f"## {name}"
    if not inspect.isclass(thing) or hasattr(thing, "fit"):
        yield f"`{signature(name, thing)}`"
    yield markdown(thing.__doc__)
    shared = []
    for method_name, method, owner in own_methods(thing) if inspect.isclass(thing) else ():
        title = f"{name}.{method_name}"
        first = described.setdefault((owner, method_name), title)
        if first == title:
            yield from (f"### {title}", f"`{signature(method_name, method)}`", markdown(inspect.getdoc(method)))
        else:
            shared.append(f"[`{method_name}`](#{first.replace('.', '').lower()})")
    if shared:
        yield f"It also has {', '.join(shared)}."


def page():
    things = {name: getattr(separatrix, name) for name in separatrix.__all__}
    things = {name: thing for name, thing in things.items() if not inspect.ismodule(thing)}
    things |= {f"plot.{name}": getattr(plot, name) for name in plot.__all__}
    described = {}
    parts = [part for name in sorted(things, key=str.lower) for part in describe(name, things[name], described)]
    opening = (
        "Written from the docstrings by `python docs/build_api.py`. Every name is imported from `separatrix`. "
        "Estimators also have scikit-learn's `get_params` and `set_params`."
    )
    return "\n\n".join(["# API reference", opening, *filter(None, parts)]) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
