"""The programs `separatrix-svm-train` and `separatrix-svm-predict`, which stand in for LIBSVM's."""

import math
import os
import re
from typing import Any

import click

from separatrix._cli.mistakes import one_line_mistakes
from separatrix._cli.startup import Program

_POSITIVE = click.FloatRange(0, min_open=True)
_SWITCH: dict[str, Any] = {"type": click.IntRange(0, 1), "metavar": "0|1"}
_KIND: dict[str, Any] = {"type": click.IntRange(0, 4), "metavar": "0..4"}


class _LibsvmProgram(Program):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        """`-w1 3` becomes `-w 1 3`."""
        words = [part for word in args for part in (("-w", word[2:]) if re.match(r"-w[-+]?\d", word) else (word,))]
        return super().parse_args(ctx, words)

    def invoke(self, ctx: click.Context) -> Any:
        with one_line_mistakes():
            return super().invoke(ctx)


_program = click.command(cls=_LibsvmProgram, no_args_is_help=True, context_settings={"show_default": True})
_quiet_option = click.option("-q", "quiet", is_flag=True, help="Print no messages.")


@_program
@click.argument("training_file")
@click.argument("model_file", required=False)
@click.option("-s", "svm", default=0, help="0 C-SVC, 1 nu-SVC, 2 one-class SVM, 3 epsilon-SVR, 4 nu-SVR.", **_KIND)
@click.option("-t", "kernel", default=2, help="0 linear, 1 polynomial, 2 RBF, 3 sigmoid, 4 precomputed.", **_KIND)
@click.option("-d", "degree", default=3, help="The degree of the polynomial kernel.")
@click.option("-g", "gamma", default=0.0, show_default=False, help="The kernel's gamma.  [default: 1 / last index]")
@click.option("-r", "coef0", default=0.0, help="The constant of the polynomial and sigmoid kernels.")
@click.option("-c", "C", default=1.0, type=_POSITIVE, help="The cost C of C-SVC, epsilon-SVR and nu-SVR.")
@click.option("-n", "nu", default=0.5, help="The nu of nu-SVC, one-class SVM and nu-SVR.")
@click.option("-p", "epsilon", default=0.1, help="The width of epsilon-SVR's tube.")
@click.option("-m", "cache_size", default=100.0, type=_POSITIVE, help="The most megabytes of kernel values to store.")
@click.option("-e", "tol", default=0.001, type=_POSITIVE, help="The tolerance.")
@click.option("-h", default=1, expose_value=False, help="Shrinking. It changes nothing.", **_SWITCH)
@click.option("-b", "probability", default=0, help="Whether the model gives probabilities.", **_SWITCH)
@click.option("-w", "weights", type=(int, float), multiple=True, metavar="i W", help="-wi W multiplies class i's C.")
@click.option("-v", "n_folds", type=click.IntRange(2), metavar="N", help="Cross-validate in N folds. Write no model.")
@_quiet_option
def train(
    training_file: str,
    model_file: str | None,
    svm: int,
    kernel: int,
    probability: int,
    weights: list[tuple[int, float]],
    n_folds: int | None,
    quiet: bool,
    **numbers: Any,
) -> None:
    """Fit an SVM as LIBSVM's svm-train does. MODEL_FILE is by default the training file's name with .model."""
    from separatrix._store.libsvm.record import ESTIMATORS, KERNELS, REGRESSORS
    from separatrix._store.libsvm.writing import write_record
    from separatrix._tables.atomic import check_destination
    from separatrix._workflow.libsvm import training
    from separatrix._workflow.libsvm.data import read_data
    from separatrix._workflow.libsvm.log import training_log
    from separatrix._workflow.libsvm.prediction import squared_error_and_correlation

    factors = {label: math.prod(factor for other, factor in weights if other == label) for label, _ in weights}
    kinds = list(ESTIMATORS)[svm], list(KERNELS)[kernel]
    settings = training.TrainOptions(*kinds, probability=bool(probability), weights=factors, **numbers)
    model_file = model_file or f"{os.path.basename(training_file)}.model"
    if n_folds is None:
        check_destination(model_file, [training_file])
    data = read_data(training_file)
    training.check_data(data, settings)

    if n_folds is None:
        trained = training.train(data, settings)
        write_record(trained.record, model_file)
        if not quiet:
            click.echo("\n".join(training_log(trained, data, settings)))
        return
    predicted = training.cross_validate(data, settings, n_folds)
    if settings.svm_type in REGRESSORS:
        error, correlation = squared_error_and_correlation(data.y, predicted)
        click.echo(f"Cross Validation Mean squared error = {error:g}")
        click.echo(f"Cross Validation Squared correlation coefficient = {correlation:g}")
    else:
        click.echo(f"Cross Validation Accuracy = {100 * (predicted == data.y).mean():g}%")


@_program
@click.argument("test_file")
@click.argument("model_file")
@click.argument("output_file")
@click.option("-b", "probability", default=0, help="Whether to write probabilities.", **_SWITCH)
@_quiet_option
def predict(test_file: str, model_file: str, output_file: str, probability: int, quiet: bool) -> None:
    """Predict from a model file of LIBSVM, as its svm-predict does."""
    from separatrix._store.libsvm.reading import read_record
    from separatrix._store.libsvm.record import REGRESSORS
    from separatrix._tables.atomic import check_destination, replacing
    from separatrix._workflow.libsvm import prediction
    from separatrix._workflow.libsvm.data import read_data
    from separatrix._workflow.libsvm.log import laplace_note

    check_destination(output_file, [test_file, model_file])
    record = read_record(model_file)
    if probability and not record.has_probabilities and len(record.label) != 1:
        raise ValueError(f"{model_file} gives no probabilities. Train it with -b 1.")
    data = read_data(test_file)
    predictions = prediction.predict(record, data.X, with_probabilities=bool(probability))
    with replacing(output_file) as file:
        file.writelines(map(str.encode, predictions.lines(record)))
    if quiet:
        return

    if record.has_probabilities and not probability:
        click.echo("Model supports probability estimates, but disabled in prediction.")
    if record.svm_type in REGRESSORS:
        if probability:
            click.echo(laplace_note(record))
        error, correlation = prediction.squared_error_and_correlation(data.y, predictions.values)
        click.echo(f"Mean squared error = {error:g} (regression)")
        click.echo(f"Squared correlation coefficient = {correlation:g} (regression)")
    else:
        right = int((predictions.values == data.y).sum())
        total = len(data.y)
        click.echo(f"Accuracy = {100 * right / total:g}% ({right}/{total}) (classification)")
