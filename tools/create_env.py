"""Install a conda environment file into a folder with py-rattler, so that no conda is needed.

Usage: create_env.py ENVIRONMENT_FILE FOLDER
"""

import asyncio
import os
import sys
from pathlib import Path

import yaml
from rattler import VirtualPackage, install, solve


async def create(environment_file: Path, folder: Path) -> None:
    environment = yaml.safe_load(environment_file.read_text())
    packages = await solve(
        environment["channels"],
        environment["dependencies"],
        virtual_packages=VirtualPackage.detect(),
    )
    await install(packages, folder.absolute(), show_progress=sys.stderr.isatty())


if __name__ == "__main__":
    asyncio.run(create(*map(Path, sys.argv[1:])))
    os._exit(0)  # rattler's threads can crash the interpreter while it shuts down
