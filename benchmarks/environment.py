"""A Python environment for a peer, which is made when first needed."""

import site
import subprocess
import sys
import venv
from collections.abc import Sequence
from pathlib import Path


def python_with(requirements: Sequence[str], folder: Path, *, sees_ours: bool = False) -> Path:
    """With `sees_ours`, both sides run one build of PyTorch."""
    python, done = folder.absolute() / "bin/python", folder / "requirements.txt"
    wanted = "".join(f"{line}\n" for line in requirements)
    if not done.is_file() or done.read_text() != wanted:
        venv.create(folder, with_pip=True)
        if sees_ours:
            (packages,) = folder.glob("lib/python*/site-packages")
            lines = [f"import site; site.addsitedir({path!r})\n" for path in site.getsitepackages()]
            (packages / "shared.pth").write_text("".join(lines))
        (asked := folder / "asked.txt").write_text(wanted)
        install = [python, "-m", "pip", "install", "--quiet", "-r", asked]
        subprocess.run(install, check=True, stdout=sys.stderr)
        asked.replace(done)
    return python
