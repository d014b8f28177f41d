"""What every command shares."""

import itertools

import click


class Command(click.Command):
    """A command in which `--keep a b`, after the arguments, is short for `--keep a --keep b`."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        options = {
            flag: option
            for option in self.params
            if isinstance(option, click.Option)
            for flag in [*option.opts, *option.secondary_opts]
        }
        arguments_due = sum(isinstance(parameter, click.Argument) for parameter in self.params)
        spelt_out: list[str] = []
        repeatable = None
        words = iter(args)
        for word in words:
            if option := options.get(word):
                repeatable = word if option.multiple else None
                spelt_out += [word, *([] if option.is_flag else itertools.islice(words, 1))]
            elif word.startswith("-") and word != "-":
                repeatable = None
                spelt_out.append(word)
            else:
                spelt_out += [repeatable, word] if repeatable and arguments_due <= 0 else [word]
                arguments_due -= 1
        return super().parse_args(ctx, spelt_out)
