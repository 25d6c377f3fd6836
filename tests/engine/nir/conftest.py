import pytest

from spikepod import InputError
from spikepod_engine.nir.importer import hdf5


@pytest.fixture
def read_in_process(monkeypatch):
    """Saves starting a child for each of many files, none of which harms the HDF5 library."""

    def read(path):
        if isinstance(answer := hdf5._answer(str(path)), str):
            raise InputError(answer)
        return answer

    monkeypatch.setattr(hdf5, "read", read)
