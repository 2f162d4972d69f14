"""Print each lower bound in pyproject.toml as a constraint for pip: `make test-lowest` uses it."""

import re
import tomllib
from pathlib import Path


def lowest() -> list[str]:
    project = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text())["project"]
    extras = (each for own in project["optional-dependencies"].values() for each in own)
    bounds = (re.match(r"([\w-]+)>=([\w.]+)", x) for x in (*project["dependencies"], *extras))
    return [f"{bound[1]}=={bound[2]}" for bound in bounds if bound]


if __name__ == "__main__":
    print("\n".join(lowest()))
