import programs
import pytest

import ringfold as rf


@pytest.fixture(scope="session", autouse=True)
def state_folder(tmp_path_factory):
    """Flooded decryptions are counted here, and not in the home folder."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("RINGFOLD_STATE", str(tmp_path_factory.mktemp("state")))
        yield


@pytest.fixture
def engine():
    return rf.Engine(programs.parameters())
