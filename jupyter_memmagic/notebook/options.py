"""The options of the magics."""

import keyword
import re
from dataclasses import dataclass, replace

_USAGE = "The options are --plot, --quiet and -o NAME."
NEEDS_VARIABLE = "-o needs a variable name, as in `-o result`."
_WORD = re.compile(r"\s*(\S+)")
_OPTION = re.compile(r"--?[A-Za-z]")


class OptionError(ValueError):
    pass


@dataclass(frozen=True, slots=True)
class Options:
    plot: bool = False
    quiet: bool = False
    output: str | None = None


def split_options(line: str) -> tuple[Options, str]:
    """The leading options, and the rest of the line untouched. `--` ends the options.

    argparse would need the statement split into words, which loses its quotes and spacing.
    """
    options = Options()
    while (found := _WORD.match(line)) and (_OPTION.match(found[1]) or found[1] == "--"):
        word, line = found[1], line[found.end() :]
        if word == "--":
            break
        if word == "--plot":
            options = replace(options, plot=True)
        elif word == "--quiet":
            options = replace(options, quiet=True)
        elif word == "-o":
            name = _WORD.match(line)
            if not name or not is_variable_name(name[1]):
                raise OptionError(NEEDS_VARIABLE)
            options, line = replace(options, output=name[1]), line[name.end() :]
        else:
            raise OptionError(f"memtrace has no option {word!r}. {_USAGE}")
    return options, line.strip()


def cell_options(line: str) -> Options:
    options, rest = split_options(line)
    if rest and not rest.startswith("#"):
        raise OptionError(f"%%memtrace takes its code on the lines below, not {rest!r}. {_USAGE}")
    return options


def is_variable_name(word: str) -> bool:
    return word.isidentifier() and not keyword.iskeyword(word)


def flags(magic: str, line: str, *known: str) -> set[str]:
    """For magics that take only switches."""
    from IPython.core.error import UsageError  # Scripts use this module without IPython.

    words = line.partition("#")[0].split()
    for word in words:
        if word not in known:
            takes = f"It takes {' and '.join(known)}." if known else "It takes none."
            raise UsageError(f"%{magic} has no option {word!r}. {takes}")
    return set(words)
