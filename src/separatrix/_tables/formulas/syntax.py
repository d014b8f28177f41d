"""From the text of a formula to its terms, and to the columns that it uses."""

import ast
import re
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from separatrix._tables.formulas.design import FUNCTIONS
from separatrix._tables.text import quote

LONGEST_FORMULA = 100_000  # Characters.
CATEGORICAL = ("C", "factor", "relevel")
BASES = ("bs", "ns", "cr", "poly")
BINNINGS = ("cut", "qcut")
SCALINGS = ("center", "scale", "standardize")
ALIASES = {"pmin": "minimum", "pmax": "maximum", "power": "**"}
_OFFERED = ["I", "Q", *CATEGORICAL, *BASES, *BINNINGS, *SCALINGS, *filter(str.isalnum, FUNCTIONS), "square", "clip"]
_MOST_PRODUCTS = 12  # Each * can double the number of terms.
_COLUMN_ONE = "Q('1')"  # formulaic would take a column named 1 for the intercept.
_INTERCEPT = [("1", "literal")]
_TREATMENTS = ("Treatment", "contr.treatment")
_QUOTED = r"""`[^`]*`|"[^"]*"|'[^']*'"""
_FROM_R = {"^": "**", "as.factor(": "factor("}


class Written(NamedTuple):
    """One factor of a term."""

    name: str
    tree: ast.expr


def target_of(formula: str) -> str | None:
    """The column to the left of the ~, if there is one."""
    sides = re.fullmatch(r"\s*(`[^`]*`|[^~`]*?)\s*~.*", formula, re.DOTALL)
    if not sides or not sides[1]:
        return None
    if quoted := re.fullmatch(r"""`(.*)`|Q\(["'](.*)["']\)""", sides[1]):
        return quoted[1] or quoted[2]
    if re.search(r"[()+*|<>=]", sides[1]):
        hint = " For counts, put the successes there and pass --trials." if re.search(r"cbind|\+", sides[1]) else ""
        raise ValueError(f"The left of the formula must be one column of labels, not {quote(sides[1])}.{hint}")
    return sides[1]


def terms_of(formula: str, others: Sequence[str]) -> list[tuple[Written, ...]]:
    """The terms but the intercept, lowest order first. A dot stands for the `others`."""
    from formulaic import Formula, SimpleFormula  # Slow to import, and only fitting a formula needs it.
    from formulaic.errors import FormulaicError

    target_of(formula)
    predictors = re.sub(r"^\s*(?:`[^`]*`|[^~`]*?)\s*~", "", formula, count=1)
    predictors = predictors.replace("`1`", _COLUMN_ONE)
    available = [_COLUMN_ONE if name == "1" else name for name in others]
    bare = re.sub(r"`[^`]*`|\w\([^()]*\)", "", predictors)
    if len(formula) > LONGEST_FORMULA or any(part.count("*") > _MOST_PRODUCTS for part in bare.split("+")):
        raise ValueError("The formula is too long, or has too many terms.")
    try:
        parsed = Formula(_as_python(predictors), _context={"__formulaic_variables_available__": available})
    except (FormulaicError, SyntaxError, RecursionError) as error:
        raise ValueError(f"The formula cannot be read: {str(error).splitlines()[0]}") from None
    if not isinstance(parsed, SimpleFormula):
        raise ValueError("A formula has one ~ and no |. For clustered rows, name the column with --groups.")
    terms = [[(factor.expr, factor.eval_method.value) for factor in term.factors] for term in parsed]
    if _INTERCEPT not in terms:
        raise ValueError("A formula cannot remove the intercept, which belongs to the model: set fit_intercept=False.")
    return [tuple(_written(*factor) for factor in term) for term in terms if term != _INTERCEPT]


def _as_python(predictors: str) -> str:
    """formulaic reads ^ as Python's exclusive or, and would drop the brackets of (age - 50)^2 as needless."""
    spellings = "|".join(map(re.escape, _FROM_R))
    return re.sub(f"{_QUOTED}|{spellings}", lambda at: _FROM_R.get(at[0], at[0]), predictors)


def _written(name: str, method: str) -> Written:
    if name == _COLUMN_ONE:
        return Written("1", ast.Name("1"))
    if method == "lookup":
        return Written(name, ast.Name(name))
    python = re.sub(_QUOTED, lambda at: f"Q({at[0][1:-1]!r})" if at[0].startswith("`") else at[0], name)
    try:
        tree = ast.parse(python, mode="eval").body
    except (SyntaxError, RecursionError):
        raise ValueError(f"The formula cannot be read at {quote(name)}.") from None
    for call in (node for node in ast.walk(tree) if isinstance(node, ast.Call)):
        if function_of(call) == "offset":
            raise ValueError("An offset is no term: name its column with --offset, or pass offset= to fit.")
        if function_of(call) not in (*_OFFERED, *ALIASES, *_TREATMENTS, "c"):
            raise not_offered(ast.unparse(call.func))
    return Written(name, tree)


def not_offered(what: str) -> ValueError:
    return ValueError(
        f"{quote(what)} is not allowed here. A formula has arithmetic, comparisons and the functions "
        f"{', '.join(_OFFERED)}. Splines, bins and categories cannot be inside another function."
    )


def dotted(tree: ast.expr) -> str | None:
    """A name, such as age or Sepal.Length."""
    if isinstance(tree, ast.Attribute) and (start := dotted(tree.value)):
        return f"{start}.{tree.attr}"
    return tree.id if isinstance(tree, ast.Name) else None


def function_of(tree: ast.expr) -> str | None:
    """The name of the function that is called, if any."""
    name = dotted(tree.func) if isinstance(tree, ast.Call) else None
    return name and re.sub(r"^(?:np|numpy)\.", "", name)


def column_of(tree: ast.expr) -> str | None:
    """The column that this names, if that is all it does."""
    match tree:
        case ast.Call(args=[ast.Constant(value=str(name))]) if function_of(tree) == "Q":
            return name
    return None if dotted(tree) in ("TRUE", "FALSE", "np.inf", "Inf") else dotted(tree)


def columns_in(tree: ast.expr) -> Iterator[str]:
    """In a call of C, only the first argument is a column."""
    if (name := column_of(tree)) is not None:
        yield name
        return
    parts: Sequence[ast.AST] = list(ast.iter_child_nodes(tree))
    if isinstance(tree, ast.Call):
        parts = tree.args[:1] if function_of(tree) in CATEGORICAL else tree.args
    for part in parts:
        if isinstance(part, ast.expr):
            yield from columns_in(part)


def categorical_in(factor: Written) -> list[str]:
    return list(columns_in(factor.tree)) if function_of(factor.tree) in CATEGORICAL else []


def reference_in(call: ast.Call, literal: Callable[[ast.expr], object]) -> object:
    """The level in C(town, ref="west"), or in patsy's C(town, Treatment("west")). None if there is none."""
    match [*call.args[1:], *(keyword.value for keyword in call.keywords)]:
        case []:
            return None
        case [ast.Call() as coding] if function_of(coding) in _TREATMENTS:
            levels = [*coding.args, *(keyword.value for keyword in coding.keywords)]
            return literal(levels[0]) if levels else None
        case [ast.Constant(value=level)]:
            return level
    raise ValueError("Categories are coded against a reference level, as in C(town, ref='west').")
