"""`separatrix fit`."""

from typing import TYPE_CHECKING, Any

import click

from separatrix._cli.command import Command
from separatrix._cli.options import column_options, parse_settings, reading_options
from separatrix._cli.role_options import training_options
from separatrix._cli.screen import note, showing_progress
from separatrix._tables.roles import Roles
from separatrix._workflow.model_names import MODELS

if TYPE_CHECKING:
    from separatrix._tables.labels import Census
    from separatrix._tables.options import ReadOptions
    from separatrix._workflow.recipes import Fitting


@click.command(cls=Command)
@click.argument("table")
@click.option("--out", metavar="MODEL", required=True, help="The model file to write.")
@click.option(
    "--model", "name", type=click.Choice(list(MODELS), case_sensitive=False), default="logistic", show_default=True
)
@click.option(
    "--set",
    "settings",
    metavar="NAME=VALUE",
    multiple=True,
    callback=parse_settings,
    help="A parameter of the model, such as C=10.",
)
@click.option("--tune", is_flag=True, help="Choose the model's strength by cross-validation.")
@click.option("--order", metavar="CLASS", multiple=True, help="The classes of --model ordinal, from the lowest up.")
@click.option("--offset", metavar="COLUMN", help="A column that adds to the event's score, with a coefficient of 1.")
@training_options
@column_options
@click.option("--device", type=click.Choice(["cpu", "cuda"]), help="Where to fit. [default: cpu]")
@click.option("--scheduler", metavar="ADDRESS", help="Fit on this running Dask cluster.")
@reading_options
def fit(
    table: str,
    out: str,
    name: str,
    settings: dict[str, Any],
    tune: bool,
    order: tuple[str, ...],
    roles: Roles,
    cutoff: float | None,
    no_groups: bool,
    complete_cases: bool,
    device: str | None,
    scheduler: str | None,
    reading: "ReadOptions",
    **choices: Any,
) -> None:
    """Fit a model to TABLE, and save it with its encoding.

    A folder or a quoted pattern of Parquet or CSV files is read a piece at a time, so it need not fit in memory.
    """
    from separatrix._cli.roles import read_training_examples
    from separatrix._runtime.extras import import_extra
    from separatrix._tables.atomic import check_destination
    from separatrix._tables.files import is_many
    from separatrix._workflow.identifiers import with_groups_found
    from separatrix._workflow.order import in_order
    from separatrix._workflow.recipes import begin_fitting

    check_destination(out, [table])
    if order and name != "ordinal":
        raise ValueError("--order is for --model ordinal. The other models take no account of the classes' order.")
    if order:
        settings = settings | {"order": list(order)}
    if device == "cuda":
        _require_gpu()
        settings = settings | {"device": device}
    if scheduler or is_many(table):
        _require_distributed_form(
            tune=tune,
            formula=choices["formula"],
            complete_cases=complete_cases,
            offset=roles.offset,
            trials=roles.trials,
        )
        import_extra("distributed", "dask")
        from separatrix._workflow.partitioned import begin_fitting_files, connected

        with connected(scheduler):
            _finish(name, *begin_fitting_files(name, table, roles, reading, settings, cutoff=cutoff, **choices), out)
        return
    examples = read_training_examples(table, reading, roles, choices, only_complete=complete_cases)
    if name == "ordinal":
        examples = in_order(examples, settings.get("order"))
        settings = settings | {"order": examples.classes.tolist()}
    if not no_groups:
        examples = with_groups_found(examples, choices, must_settle=tune)
    _finish(name, begin_fitting(name, examples, settings, tune=tune, cutoff=cutoff, **choices), examples.census(), out)


def _require_distributed_form(*, tune: bool, **options: Any) -> None:
    if tune:
        raise ValueError("--tune has no distributed form. Tune on one file, and pass what it chose with --set.")
    for option, value in options.items():
        if value:
            raise ValueError(f"--{option.replace('_', '-')} has no distributed form. Fit to one file.")


def _finish(name: str, fitting: "Fitting", census: "Census", out: str) -> None:
    from separatrix._cli.notes import describe_certificate
    from separatrix._cli.roles import note_rare_class, note_saved, note_training
    from separatrix._runtime.compile import clock_without_compilation
    from separatrix._store.model_file import save
    from separatrix._tables.text import counted, listing

    if len(census.classes) > 2 and not fitting.estimator.__sklearn_tags__().classifier_tags.multi_class:
        raise ValueError(f"{name} takes two classes, and there are {len(census.classes):,}. Use --model logistic.")
    roles = Roles.of(fitting.model)
    is_tuned = hasattr(fitting.estimator, "cv")
    note_training(census, fitting.encoder, roles, fitting.cutoff)
    if name == "ordinal":
        note(f"The order of the classes is {listing(fitting.estimator.order)}.")
    if fitting.cutoff is None and fitting.estimator.get_params().get("class_weight") is None:
        note_rare_class(census)
    for remark in fitting.notes:
        note(remark)
    start = clock_without_compilation()
    with showing_progress(f"{'Tuning' if is_tuned else 'Fitting'} {name}"):
        model = fitting.finish()
    seconds = clock_without_compilation() - start
    save(model, out)
    size = counted(census.sizes.sum(), "trial" if roles.trials else "row")
    fitted = f"Fitted {name} to {size} of {len(fitting.estimator.classes_):,} classes in {seconds:.2f} s."
    note(f"{fitted} {describe_certificate(fitting.estimator)}".strip())
    if is_tuned:
        _print_choice(fitting.estimator)
    note_saved(model, out)


def _require_gpu() -> None:
    from separatrix._runtime.devices import NoGpuError, array_module

    try:
        array_module()
    except NoGpuError as error:
        raise ValueError(str(error)) from None


def _print_choice(tuner: Any) -> None:
    from separatrix._workflow.tuning import chosen_values, name_of_score, values_at_an_end

    values = ", ".join(f"{name}={_in_short(value)}" for name, value in chosen_values(tuner).items())
    click.echo(f"Chose {values}. Cross-validated {name_of_score(tuner)}: {tuner.best_score_:.4f}")
    note("The same folds made the choice, so that score flatters it. compare and evaluate give honest ones.")
    for name in values_at_an_end(tuner):
        note(f"The best {name} is the first or last that was tried. To look beyond, list values: --set {name}=A,B,C.")


def _in_short(value: float | str) -> str:
    return value if isinstance(value, str) else f"{value:.6g}"
