"""The built wheel works away from the checkout."""

import json
import os
import subprocess
import sysconfig
import venv
import zipfile
from pathlib import Path

import pytest
from hatchling.builders.wheel import WheelBuilder

ROOT = Path(__file__).parents[1]
COMMAND = "import importlib.metadata as m; m.distribution('foldlog').entry_points['foldlog'].load()()"
TURNS = """
import time, foldlog
with foldlog.connect() as log:
    log.set_policy("chat", {"strategy": "summary", "keep_recent": 2, "fold_at": 4})
    ticket = log.conversation("ticket-1", channel="chat")
    for question in ["I am on the annual Team plan.", "Can I add a seat?"]:
        prompt = ticket.prompt({"role": "user", "content": question})
        ticket.append({"role": "assistant", "content": "Yes."}, reply_to=prompt)
    while not any(event.kind == "summary" for event in ticket.history()):
        time.sleep(0.05)
print(foldlog.__file__)
"""


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dist")
    (path,) = WheelBuilder(str(ROOT)).build(directory=str(folder), versions=["standard"])
    return Path(path)


def test_the_wheel_holds_every_file_of_the_package_and_no_other_top_level_name(wheel):
    with zipfile.ZipFile(wheel) as archive:
        packed = {name for name in archive.namelist() if ".dist-info/" not in name}
    source = {
        str(Path(folder, name).relative_to(ROOT / "src"))
        for folder, _, names in os.walk(ROOT / "src" / "foldlog", followlinks=True)
        for name in names
        if "__pycache__" not in folder and name != ".DS_Store"
    }
    assert packed == source


def test_the_installed_wheel_folds_a_ticket_on_its_embedded_store(wheel, home, tmp_path):
    environment = tmp_path / "my environment"
    venv.create(environment, symlinks=True)
    packages = Path(sysconfig.get_path("purelib", "venv", {"base": str(environment)}))
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(packages)
    # The dependencies are borrowed, which needs no network. The checkout's own .pth file is not read.
    (packages / "dependencies.pth").write_text(sysconfig.get_path("purelib"))
    (tmp_path / "store.py").write_text("raise SystemExit('An application may have a module of this name.')")

    def run(*arguments):
        command = [environment / "bin" / "python", *arguments]
        return subprocess.check_output(command, cwd=tmp_path, text=True, timeout=120)

    assert Path(run("-c", TURNS).strip()).is_relative_to(packages)
    preview = json.loads(run("-c", COMMAND, "preview", "ticket-1", "--json"))
    assert "annual Team plan" in json.dumps(preview["messages"])
