import os
from pathlib import Path

import pytest
import torch

from askance.core.process import configure_runtime
from askance.core.registry import ESTIMATORS
from askance.core.runtime import Runtime
from askance.models import trainer
from askance.models.training import train_network

# No test may reach a cluster that it has not started.
os.environ.pop("ASKANCE_RAY_ADDRESS", None)
# Reference implementations call the hub directly, and a mirror's huge timeout overflows there.
os.environ["HF_HUB_ETAG_TIMEOUT"] = "600"


@pytest.fixture(autouse=True)
def _isolate_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("ASKANCE_CACHE", str(tmp_path / "cache"))
    monkeypatch.delenv("ASKANCE_DATA", raising=False)


@pytest.fixture(autouse=True)
def _restore_registry():
    original = ESTIMATORS.copy()
    yield
    ESTIMATORS.clear()
    ESTIMATORS.update(original)


@pytest.fixture(scope="session")
def fp32():
    return Runtime.select("cpu", "fp32")


@pytest.fixture(scope="session")
def gpu():
    if not torch.cuda.is_available():
        pytest.skip("needs a GPU")
    return configure_runtime("cuda", "auto")


@pytest.fixture(scope="session")
def real_data():
    """Real corpora and clips, which may not be redistributed."""
    default = Path(__file__).parents[2] / "shared" / "data"
    directory = Path(os.environ.get("ASKANCE_TEST_DATA") or default)
    if not (directory / "corpora").is_dir():
        pytest.skip("no real data: see ASKANCE_TEST_DATA in CONTRIBUTING.md")
    return directory.absolute()


@pytest.fixture
def fits(monkeypatch):
    """The weights of each model that gets trained, in order."""
    weights = []

    def record_weights(*arguments):
        result = train_network(*arguments)
        values = result.network.state_dict().values()
        weights.append(torch.cat([value.flatten().float() for value in values]))
        return result

    monkeypatch.setattr(trainer, "train_network", record_weights)
    return weights
