import os
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")


@pytest.fixture
def data_folder():
    if not os.environ.get("EPRC_DATA"):
        pytest.skip("EPRC_DATA does not name a data folder")
    return Path(os.environ["EPRC_DATA"])
