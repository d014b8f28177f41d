"""The options that say what the columns other than the predictors are for."""

import functools
from typing import Any

import click

from separatrix._cli.options import Callback, parse_settings
from separatrix._tables.roles import Roles

weights_are_option = click.option(
    "--weights-are",
    type=click.Choice(["counts", "sampling"], case_sensitive=False),
    help="Counts of rows, or a survey's sampling weights. [default: counts if they are whole]",
)
costs_option = click.option(
    "--costs",
    metavar="miss=A false-alarm=B",
    multiple=True,
    callback=parse_settings,
    help="What each kind of mistake costs.",
)
_TRAINING_OPTIONS = [
    click.option("--target", metavar="COLUMN", help="The column of labels. Samples and svmlight files need none."),
    click.option("--positive", metavar="CLASS", help="Which of two classes is the event. [default: the second]"),
    click.option("--cutoff", metavar="P", type=float, help="Predict the event from this probability up."),
    costs_option,
    click.option("--trials", metavar="COLUMN", help="The column of trials, of which the target counts the successes."),
    click.option("--weight", metavar="COLUMN", help="The column that holds each row's weight."),
    weights_are_option,
    click.option("--groups", metavar="COLUMN", help="Keep rows that share a value of this column in one fold."),
    click.option("--no-groups", is_flag=True, help="Do not take an identifier that repeats for the groups."),
    click.option("--time", metavar="COLUMN", help="Score each period by a model of the earlier ones."),
    click.option("--complete-cases", is_flag=True, help="Leave out every row that lacks a predictor's value."),
]


def training_options(command: Callback) -> Callback:
    """Add the options of `fit` and `compare`. They receive `roles`, `cutoff`, `no_groups` and `complete_cases`."""

    @functools.wraps(command)
    def with_roles(**arguments: Any) -> Any:
        roles = Roles(**{field: arguments.pop(field) or None for field in Roles._fields if field in arguments})
        if roles.groups and arguments["no_groups"]:
            raise ValueError("Give --groups or --no-groups, not both.")
        if roles.weights_are and not roles.weight:
            raise ValueError("--weights-are needs --weight, to name the column.")
        return command(roles=roles, **arguments)

    for option in reversed(_TRAINING_OPTIONS):
        option(with_roles)
    return with_roles
