import matplotlib
import matplotlib.pyplot as plt
import pytest
from hypothesis import HealthCheck, settings

from tests.cases import surface

matplotlib.use("Agg")
settings.register_profile(
    "quick",
    max_examples=12,
    deadline=None,
    derandomize=True,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("quick")


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


@pytest.fixture
def data():
    return surface()
