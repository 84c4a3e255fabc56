import pytest
from serving.support import Parrot, parrot_server


@pytest.fixture(autouse=True)
def _fresh_parrots():
    Parrot.batches.clear()
    Parrot.gate.set()


@pytest.fixture
def client():
    with parrot_server() as client:
        yield client
