import os

import pytest

from tests.support.sandbox import PYTHON


@pytest.fixture(autouse=True)
def _python_on_path(user):
    user.env["PATH"] = os.pathsep.join([os.path.dirname(PYTHON), user.env["PATH"]])
    user.env.pop("OMP_SANDBOX_ENABLED", None)


@pytest.fixture
def tmp_name():
    """A name that is free in the machine's /tmp, and is so again afterwards."""
    name = f"omp-test-{os.urandom(6).hex()}"
    yield name
    for entry in os.listdir("/tmp"):
        if entry.startswith(name):
            os.unlink(f"/tmp/{entry}")
