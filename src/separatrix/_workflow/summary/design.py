"""What the columns that a model's estimator sees stand for in its table."""

import numpy as np

from separatrix._models.inference.design import Counterfactual, DesignInfo
from separatrix._runtime.arrays import Array
from separatrix._tables.columns import NumberColumn, Output, TextColumn
from separatrix._tables.encoder import TableEncoder
from separatrix._tables.table import Table
from separatrix._tables.text import listing
from separatrix._workflow.prediction import Predictor
from separatrix._workflow.summary.sample import ObservedRows
from separatrix._workflow.summary.scenarios import Scenarios

_SCALERS = "StandardScaler", "MinMaxScaler", "MaxAbsScaler", "RobustScaler"
_INDICATOR_ROLES = "level", "other", "missing"


def scales_each_column(step: object) -> bool:
    return type(step).__name__ in _SCALERS and type(step).__module__.startswith("sklearn.")


def design_of(predictor: Predictor, sample: ObservedRows) -> DesignInfo:
    """With an encoder, the sample's rows are those that it has read."""
    if predictor.encoder and isinstance(sample.rows, Table):
        design = _encoded_design(predictor.encoder, sample.rows, Scenarios(predictor, sample.rows, sample))
    else:
        numbered = [f"x{j + predictor.first_index}" for j in range(predictor.estimator.n_features_in_)]
        design = DesignInfo.plain(predictor.column_names() or numbered)
    for scaler in predictor.transformers:
        design = _scaled(design, scaler)
    return design


def _scaled(design: DesignInfo, scaler: object) -> DesignInfo:
    """Each of scikit-learn's scalers names its shift and its factor differently."""
    scale = getattr(scaler, "scale_", None)
    scale = 1.0 if scale is None or not getattr(scaler, "with_std", True) else scale
    if hasattr(scaler, "min_"):
        return design._replace(zeros=design.zeros * scale + scaler.min_, scales=design.scales / scale)
    centre = getattr(scaler, "mean_" if getattr(scaler, "with_mean", False) else "center_", None)
    zeros = design.zeros if centre is None else design.zeros - centre
    return design._replace(zeros=zeros / scale, scales=design.scales * scale)


def _encoded_design(encoder: TableEncoder, table: Table, scenarios: Scenarios) -> DesignInfo:
    outputs = encoder.outputs_
    families = np.arange(len(outputs))
    baselines = np.full(len(outputs), -1)
    indicators = np.array([output.role in _INDICATOR_ROLES for output in outputs])
    changes: list[Counterfactual] = []
    references = []
    binary_names = set()
    users: dict[str, list[int]] = {}
    for place, output in enumerate(outputs):
        for source in output.sources:
            users.setdefault(source, []).append(place)

    for column, name in zip(encoder.columns_, table.find(column.name for column in encoder.columns_), strict=True):
        places = users.get(column.name, [])
        if isinstance(column, NumberColumn) and places:
            places = [j for j in places if outputs[j].role != "missing" or outputs[j].source != column.name]
            is_binary = column.kind == "number" and bool(table.cells[name].drop_nulls().is_in([0.0, 1.0]).all())
            binary_names |= {column.name} if is_binary else set()
            if [outputs[j].name for j in places] == [column.name]:
                indicators[places] = is_binary
            else:
                is_stepped = any(outputs[j].stepped for j in places) or _takes_root_of_zero(
                    encoder, column, table, name
                )
                changes.append(scenarios.of_number(column, name, places, is_binary=is_binary, is_stepped=is_stepped))
        elif isinstance(column, TextColumn) and not column.coded and places:
            own = [outputs[j] for j in places if outputs[j].sources == (column.name,)]
            reference = _omitted_level(column, own) or column.reference or scenarios.commonest_level(column, name)
            references.append(f"{column.name}={reference}")
            if len(own) == len(places) and _are_plain_levels(own):
                families[places] = places[0]
                baselines[places] = next((j for j in places if outputs[j].level == reference), -1)
            else:
                changes += scenarios.of_levels(column, name, places, reference)

    centres = np.array([output.centre for output in outputs])
    scales = np.array([output.scale for output in outputs])
    return DesignInfo(
        names=[output.name for output in outputs],
        terms=[output.term for output in outputs],
        zeros=-centres / scales,
        scales=scales,
        families=families,
        baselines=baselines,
        indicators=indicators,
        changes=changes,
        unit_columns=_unit_columns(outputs, binary_names),
        notes=[f"Reference levels: {', '.join(references)}."] * bool(references) + _notes(encoder),
    )


def _takes_root_of_zero(encoder: TableEncoder, column: NumberColumn, table: Table, name: str) -> bool:
    """The derivative is infinite there."""
    nodes = (node for term in encoder.terms_ or () for factor in term.factors for node in factor.expression.nodes())
    return any(node.is_root_of(column.name) for node in nodes) and bool((column.values(table, name) == 0).any())


def _unit_columns(outputs: list[Output], binary_names: set[str]) -> Array:
    """For the product of one number with indicators, the place of that number. For any other output, its own."""
    numbers = {one.name: j for j, one in enumerate(outputs) if one.name == one.source and one.name not in binary_names}
    places = np.arange(len(outputs))
    for place, output in enumerate(outputs):
        factors = [
            numbers[source] for source in output.sources if source in output.name.split(":") and source in numbers
        ]
        if len(factors) == 1:
            places[place] = factors[0]
    return places


def _omitted_level(column: TextColumn, own: list[Output]) -> str | None:
    """The one level that has no output, if there is just one."""
    omitted = set(column.levels) - {output.level for output in own}
    return omitted.pop() if len(omitted) == 1 else None


def _are_plain_levels(outputs: list[Output]) -> bool:
    return len({output.term for output in outputs}) == 1 and all(one.role in _INDICATOR_ROLES for one in outputs)


def _notes(encoder: TableEncoder) -> list[str]:
    numbers = [column for column in encoder.columns_ if isinstance(column, NumberColumn)]
    notes = []
    if any(output.stepped and output.role == "level" for output in encoder.outputs_):
        notes.append("A number's bins are compared with the one that is not listed.")
    if incomplete := [term.name for term in encoder.terms_ or () if not all(term.kept)]:
        notes.append(f"Some combinations in {listing(incomplete)} never occur. Marginal effects take those as zero.")
    if any(column.kind == "date" for column in numbers):
        notes.append("Dates are in days since 1970.")
    if any(column.flagged for column in numbers):
        notes.append("A missing number counts as the column's mean, plus its 'is missing' term.")
    return notes
