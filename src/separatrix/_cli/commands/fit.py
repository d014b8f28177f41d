"""`separatrix fit`."""

import time
from typing import TYPE_CHECKING, Any

import click

from separatrix._cli.command import Command
from separatrix._cli.options import column_options, parse_settings, reading_options
from separatrix._cli.screen import note, showing_progress
from separatrix._workflow.model_names import MODELS

if TYPE_CHECKING:
    from separatrix._tables.labels import Census
    from separatrix._workflow.recipes import Fitting


@click.command(cls=Command)
@click.argument("table")
@click.option("--target", metavar="COLUMN", help="The column of labels. Samples and svmlight files need none.")
@click.option(
    "--model", "name", type=click.Choice(list(MODELS), case_sensitive=False), default="svm", show_default=True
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
@click.option("--device", type=click.Choice(["cpu", "cuda"]), help="Where to fit. [default: cpu]")
@click.option("--scheduler", metavar="ADDRESS", help="Fit on this running Dask cluster.")
@click.option("--out", metavar="MODEL", required=True, help="The model file to write.")
@column_options
@reading_options
def fit(
    table: str,
    target: str | None,
    name: str,
    settings: dict[str, Any],
    tune: bool,
    device: str | None,
    scheduler: str | None,
    out: str,
    weight: str | None,
    reading: Any,
    **choices: Any,
) -> None:
    """Fit a model to TABLE, and save it with its encoding.

    A folder or a quoted pattern of Parquet or CSV files is read a piece at a time, so it need not fit in memory.
    """
    from separatrix._runtime.extras import import_extra
    from separatrix._tables.atomic import check_destination
    from separatrix._tables.files import is_many

    check_destination(out, [table])
    if device == "cuda":
        _require_gpu()
        settings = settings | {"device": device}
    if not (scheduler or is_many(table)):
        _finish(name, *_begin(name, table, target, weight, reading, settings, tune, choices), tune, out)
        return
    if tune:
        raise ValueError("--tune has no distributed form. Tune on one file, and pass what it chose with --set.")
    import_extra("distributed", "dask")
    from separatrix._workflow.partitioned import begin_fitting_files, connected

    with connected(scheduler):
        _finish(name, *begin_fitting_files(name, table, target, weight, reading, settings, **choices), tune, out)


def _begin(
    name: str,
    table: str,
    target: str | None,
    weight: str | None,
    reading: Any,
    settings: dict[str, Any],
    tune: bool,
    choices: dict[str, Any],
) -> tuple["Fitting", "Census"]:
    from separatrix._cli.inputs import read_examples
    from separatrix._workflow.recipes import begin_fitting

    examples = read_examples(table, target, reading, weight)
    if examples.first_index is not None and (weight or any(choices.values())):
        raise ValueError("svmlight text has no named columns to weight by, to drop or to retype.")
    (census := examples.census()).require_two_classes(table)
    return begin_fitting(name, examples, settings, tune=tune, **choices), census


def _finish(name: str, fitting: "Fitting", census: "Census", tune: bool, out: str) -> None:
    from separatrix._cli.inputs import note_unlabelled
    from separatrix._cli.notes import describe_certificate, note_classes, note_columns
    from separatrix._store.model_file import save
    from separatrix._tables.text import counted

    if len(census.classes) > 2 and not fitting.estimator.__sklearn_tags__().classifier_tags.multi_class:
        raise ValueError(f"{name} takes two classes, and there are {len(census.classes):,}. Use --model logistic.")
    note_unlabelled(census)
    if fitting.encoder:
        note_columns(fitting.encoder)
    note_classes(census)
    start = time.perf_counter()
    with showing_progress(f"{'Tuning' if tune else 'Fitting'} {name}"):
        model = fitting.finish()
    seconds = time.perf_counter() - start
    save(model, out)
    size = f"{counted(census.sizes.sum(), 'row')} of {len(fitting.estimator.classes_):,} classes"
    note(f"Fitted {name} to {size} in {seconds:.2f} s. {describe_certificate(fitting.estimator)}".strip())
    if tune:
        _print_choice(fitting.estimator)
    note(f"Saved {out}.")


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
    for name in values_at_an_end(tuner):
        note(f"The best {name} is the first or last that was tried. To look beyond, list values: --set {name}=A,B,C.")


def _in_short(value: float | str) -> str:
    return value if isinstance(value, str) else f"{value:.6g}"
