import pytest

from tests.search.collect.made_up import Site


@pytest.fixture
def site(tmp_path, monkeypatch):
    return Site(tmp_path, monkeypatch)
