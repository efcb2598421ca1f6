"""Installs conda-forge's PostgreSQL. Run as a script, with the major version and the folder."""

import asyncio
import shutil
import sys
import tempfile
from pathlib import Path

import rattler


async def download(major: str, prefix: Path) -> None:
    shutil.rmtree(prefix, ignore_errors=True)  # What an interrupted download left.
    prefix.mkdir(parents=True)
    with tempfile.TemporaryDirectory(dir=prefix) as cache:
        records = await rattler.solve(
            ["conda-forge"],
            [f"postgresql {major}.*"],
            gateway=rattler.Gateway(cache_dir=Path(cache)),
            virtual_packages=rattler.VirtualPackage.detect(),
        )
        await rattler.install(records, prefix, cache_dir=Path(cache), show_progress=False)
    (prefix / "complete").touch()


if __name__ == "__main__":
    asyncio.run(download(sys.argv[1], Path(sys.argv[2])))
