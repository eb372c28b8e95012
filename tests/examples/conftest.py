import os
import shutil

import matplotlib as mpl
import matplotlib.pyplot as plt
import pytest


@pytest.fixture(autouse=True)
def _in_a_folder_of_its_own(tmp_path, monkeypatch, pytestconfig):
    """Examples run beside a copy of examples/, in this process so that they share compiled code."""
    shutil.copytree(pytestconfig.rootpath / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(os, "environ", {**os.environ, "XDG_CACHE_HOME": str(tmp_path)})  # the command line sets some
    with mpl.rc_context():
        yield
    plt.close("all")
