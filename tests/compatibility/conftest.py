import pytest

from tests.compatibility.make_samples import SAMPLES
from tests.compatibility.releases import SAMPLED


@pytest.fixture(scope="module", params=SAMPLED)
def sample(request):
    """The folder of a release's samples."""
    return SAMPLES / request.param
