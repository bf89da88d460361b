from functools import partial

import pytest

from tests.staging.staged import stage_locally


@pytest.fixture
def stage(tmp_path):
    return partial(stage_locally, tmp_path)
