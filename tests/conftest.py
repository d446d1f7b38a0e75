import os
from pathlib import Path

import pytest
from hypothesis import settings

from tests.support import ROOT

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=150)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def data():
    """The folder of public traces. Tests that ask for it skip where it is absent."""
    folder = Path(os.environ.get("SCHEDFRONT_DATA", ROOT.parent / "shared" / "data"))
    if not folder.is_dir():
        pytest.skip("no public traces; set SCHEDFRONT_DATA")
    return folder.resolve()
