"""Print a pin for the lowest version that pyproject.toml allows of each package that users install."""

import tomllib
from pathlib import Path

project = tomllib.loads(Path("pyproject.toml").read_text(encoding="utf-8"))["project"]
for requirement in project["dependencies"] + project["optional-dependencies"]["dask"]:
    if ">=" not in requirement:
        raise SystemExit(f"{requirement} declares no lowest version.")
    print(requirement.replace(">=", "==", 1))
