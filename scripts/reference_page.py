"""Write docs/reference.md from the commands' help, the public names and their docstrings."""

import importlib
import inspect
import pkgutil
import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path
from typing import Any

import typer.main

import shiftproof
from shiftproof.api.reproduce import markdown_table
from shiftproof.cli.app import app

PAGE = Path(__file__).parent.parent / "docs" / "reference.md"

OPENING = """\
<!-- Written by scripts/reference_page.py. Edit that or the code, not this. -->

# Commands and Python names

A program that follows this manual keeps working in later releases, unless `CHANGELOG.md` gives an
upgrade step. Names that the manual does not show may change.

## Commands

`python -m shiftproof` is the same program as `shiftproof`. Results go to standard output, and
progress to standard error. The exit status is 0 when done, 2 when the input is at fault, and 1
otherwise. `DATA` is [a folder of class folders, a table or other data](data.md).

`--config` takes a TOML file with any of the command's options but `--out`, `--quiet` and
`--config`. Typed options win, and paths are relative to the file.

```toml
methods = ["erm", "anchor", "augmix"]
epochs = 30

[shift]
night = "data/night"
```
"""

PYTHON = """\
## Python

Each command is also a function, and its options are keywords, shown below as `**options`.
`--batch-size` is `batch_size`, and `--quiet` is `progress=False`. An option that repeats takes a
list, and one of the form `NAME=DATA` takes a dictionary. There is no `config`.
A function that makes a model returns its folder, and `auto`, `demo` and those that measure return
what their JSON holds. `help(NAME)` says more.

```python
import shiftproof

results = shiftproof.compare("photos", shift={"night": "night"}, out="study")

model = shiftproof.load("study/" + results["recommendation"]["model"])
(answer,) = shiftproof.predict(model, "night/cat/1.jpg")
print(answer.label, answer.confidence, answer.abstain)
```

Any data may be [in memory](data.md#data-in-python), and `model` may be a function that builds an
`nn.Module`. A saved model holds no code, so pass that function as `build` when you open one.

NumPy's scalars count as numbers, and a value of the wrong type raises `InputError`. A call works
under `no_grad`, autocast or another default dtype. It leaves those and your random state unchanged.
"""

PARTS = """\
### For your own loop

[Your own loop](own-loop.md) and the methods' cards show these in use, and `help(NAME)` gives their
shapes and formulas. [The metrics](metrics.md) have their own page.
"""


GENERAL, OF_ONE_COMMAND = "General", ("--out", "--seed", "--workers", "--scheduler")
PUBLIC = re.compile(r"shiftproof\.(corruptions|data|methods\..*)")
"""The modules below the top that the manual shows. The metrics have their own page."""
AS_COMMANDS = {
    *("auto", "demo", "compare", "evaluate", "check", "reproduce", "write_report"),
    *("train", "calibrate", "adapt", "merge", "export", "corrupt_folder"),
}

Row = tuple[str, str]


def page() -> str:
    commands = typer.main.get_command(app).commands  # type: ignore[attr-defined]
    shared = _shared(commands.values())
    sections = (
        part for name, command in commands.items() for part in _command(name, command, shared)
    )
    tables = (f"### {title}\n\n{_table(rows)}" for title, rows in shared.items())
    keywords = {each.name for command in commands.values() for each in _options(command)}
    return "\n".join(
        [OPENING, *sections, "## Shared options\n", *tables, PYTHON, *_python(keywords)]
    )


def _options(command: Any) -> list[Any]:
    return [each for each in command.params if each.param_type_name == "option"]


def _shared(commands: Iterable[Any]) -> dict[str, list[Row]]:
    """The options that several commands have, under the titles of their help's panels."""
    counts = Counter(
        (GENERAL if each.rich_help_panel == "Options" else each.rich_help_panel, _row(each))
        for command in commands
        for each in _options(command)
        if each.opts[0] not in OF_ONE_COMMAND
    )
    groups: dict[str, list[Row]] = {}
    for (title, row), count in counts.items():
        if count > 1:
            groups.setdefault(title, []).append(row)
    return groups


def _command(name: str, command: Any, shared: dict[str, list[Row]]) -> Iterator[str]:
    given = [each.metavar for each in command.params if each.param_type_name == "argument"]
    given += [_typed(each) for each in _options(command) if each.required]
    yield f"### `{name}`\n\n`{' '.join(['shiftproof', name, *given])}`\n\n{command.help}\n"
    rows = [_row(each) for each in command.params if not _is_any_data(each)]
    if own := [row for row in rows if not any(row in group for group in shared.values())]:
        yield _table(own)
    if groups := [x for title, group in shared.items() if (x := _taken(title, group, rows))]:
        yield f"Shared options: {'; '.join(groups)}.\n"


def _is_any_data(parameter: Any) -> bool:
    """The opening explains it."""
    return parameter.param_type_name == "argument" and "class folders" in (parameter.help or "")


def _taken(title: str, group: list[Row], rows: list[Row]) -> str | None:
    """A link to the group, with the shorter list: the options that a command has, or lacks."""
    has, lacks = (
        [f"`{re.findall(r'--[a-z-]+', row[0])[0]}`" for row in group if (row in rows) == wanted]
        for wanted in (True, False)
    )
    link = f"[{title}](#{'-'.join(re.findall('[a-z]+', title.lower()))})"
    if not (has and lacks):
        return link if has else None
    if len(lacks) < len(has):
        return f"{link} (without {', '.join(lacks)})"
    return f"{link} (only {', '.join(has)})"


def _table(rows: list[Row]) -> str:
    return markdown_table([["Argument", "Meaning"], *rows])


def _row(parameter: Any) -> Row:
    return _code(_typed(parameter)), _text(parameter.help or "")


def _typed(parameter: Any) -> str:
    if parameter.param_type_name == "argument":
        return parameter.metavar
    names = ", ".join([*parameter.opts, *parameter.secondary_opts])
    return names if parameter.is_flag else f"{names} {parameter.metavar}"


def _code(text: str) -> str:
    return " or ".join(f"`{part}`" for part in text.split("|"))


def _text(text: str) -> str:
    """Outside code, the manual's typography would turn two hyphens into a dash."""
    return re.sub(r"--[a-z-]+", r"`\g<0>`", text)


def _python(keywords: set[str]) -> Iterator[str]:
    entries = (_entry(name, x, keywords | {"progress"}) for name, x in _names(shiftproof))
    yield "```text\n" + "\n".join(entries) + "\n```\n"
    yield PARTS
    below = [found.name for found in pkgutil.walk_packages(shiftproof.__path__, "shiftproof.")]
    blocks = []
    for module in map(importlib.import_module, filter(PUBLIC.fullmatch, below)):
        if names := _names(module):
            blocks.append("\n".join([f"# {module.__name__}", *(_signature(*x) for x in names)]))
    yield "```text\n" + "\n\n".join(blocks) + "\n```\n"


def _names(module: Any) -> list[tuple[str, Any]]:
    named = ((name, getattr(module, name)) for name in getattr(module, "__all__", ()))
    return [(name, value) for name, value in named if not inspect.ismodule(value)]


def _entry(name: str, value: Any, options: set[str]) -> str:
    """A command's own section explains its function."""
    lines = (inspect.getdoc(value) or "").splitlines() if callable(value) else []
    is_explained = name in AS_COMMANDS
    indented = (f"    {line}" for line in lines if line and not is_explained)
    return "\n".join([_signature(name, value, options), *indented])


def _signature(name: str, value: Any, options: Collection[str] = ()) -> str:
    if not callable(value):
        return _wrapped(f"{name} = {value!r}") if isinstance(value, tuple) else name
    is_error = inspect.isclass(value) and issubclass(value, BaseException)
    return f"{name}({value.__base__.__name__})" if is_error else _call(name, value, options)


def _call(name: str, value: Any, options: Collection[str]) -> str:
    every = [x.replace(annotation=x.empty) for x in inspect.signature(value).parameters.values()]
    kept = [
        x
        for x in every
        if not (x.kind == x.KEYWORD_ONLY and x.default is not x.empty and x.name in options)
    ]
    rest = [inspect.Parameter("options", inspect.Parameter.VAR_KEYWORD)] * (kept != every)
    return _wrapped(f"{name}{inspect.Signature([*kept, *rest])}")


def _wrapped(text: str) -> str:
    return "\n        ".join(re.findall(r"\S.{0,86}(?:,(?= )|$)", text))


if __name__ == "__main__":
    PAGE.write_text(page(), "utf-8")
