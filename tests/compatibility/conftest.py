import pytest

from tests.compatibility.make_samples import SAMPLES
from tests.compatibility.releases import RELEASES


@pytest.fixture(scope="module", params=RELEASES)
def sample(request):
    """The folder of a release's samples."""
    return SAMPLES / request.param
