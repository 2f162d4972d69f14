"""Write docs/reference.md from the commands' help, the public names and their docstrings."""

import importlib
import inspect
import pkgutil
import re
from collections.abc import Iterator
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
otherwise.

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

Each command is also a function, and its options are keywords. `--batch-size` is `batch_size`, and
`--quiet` is `progress=False`. An option that repeats takes a list, and one of the form `NAME=DATA`
takes a dictionary. There is no `config`.

```python
import shiftproof

results = shiftproof.compare("photos", shift={"night": "night"}, out="study")

model = shiftproof.load("study/" + results["recommendation"]["model"])
(answer,) = shiftproof.predict(model, "night/cat/1.jpg")
print(answer.label, answer.confidence, answer.abstain)
```

Any data may be a `torch.utils.data.Dataset`, and `model` may be a function that builds an
`nn.Module`. A saved model holds no code, so pass that function as `build` when you open one.

NumPy's scalars count as numbers, and a value of the wrong type raises `InputError`. A call works
under `no_grad`, autocast or another default dtype. It leaves those and your random state unchanged.
"""


def page() -> str:
    return "\n".join([OPENING, *_commands(), PYTHON, *_python()])


def _commands() -> Iterator[str]:
    program: Any = typer.main.get_command(app)
    for name, command in program.commands.items():
        given = [each.metavar for each in command.params if each.param_type_name == "argument"]
        given += [_typed(x) for x in command.params if x.required and x.param_type_name == "option"]
        yield f"### `{name}`\n\n`{' '.join(['shiftproof', name, *given])}`\n\n{command.help}\n"
        if rows := [[_code(_typed(each)), _text(each.help or "")] for each in command.params]:
            yield markdown_table([["Argument", "Meaning"], *rows])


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


def _python() -> Iterator[str]:
    below = [found.name for found in pkgutil.walk_packages(shiftproof.__path__, "shiftproof.")]
    for module in map(importlib.import_module, ["shiftproof", *below]):
        named = {name: getattr(module, name) for name in getattr(module, "__all__", ())}
        if own := {name: x for name, x in named.items() if not inspect.ismodule(x)}:
            yield f"### `{module.__name__}`\n"
            yield from (f"```text\n{_entry(name, value)}\n```\n" for name, value in own.items())


def _entry(name: str, value: Any) -> str:
    if not callable(value):
        return _wrapped(f"{name} = {value!r}") if isinstance(value, tuple) else name
    is_error = inspect.isclass(value) and issubclass(value, BaseException)
    lines = [f"{name}({value.__base__.__name__})" if is_error else _call(name, value)]
    lines += [f"    {line}".rstrip() for line in (inspect.getdoc(value) or "").splitlines()]
    for member, function in vars(value).items() if inspect.isclass(value) else ():
        if inspect.isfunction(function) and not member.startswith("_") and function.__doc__:
            lines += ["", *(f"    {x}".rstrip() for x in _entry(member, function).splitlines())]
    return "\n".join(lines)


def _call(name: str, value: Any) -> str:
    signature = inspect.signature(value)
    bare = [
        x.replace(annotation=x.empty) for x in signature.parameters.values() if x.name != "self"
    ]
    return _wrapped(f"{name}{inspect.Signature(bare)}")


def _wrapped(text: str) -> str:
    return "\n        ".join(re.findall(r"\S.{0,86}(?:,(?= )|$)", text))


if __name__ == "__main__":
    PAGE.write_text(page(), "utf-8")
