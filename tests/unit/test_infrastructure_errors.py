"""Errors that are the machine's, and no commit's."""

import pytest

from stepwatch.errors import CannotMeasureError
from stepwatch.sources.infrastructure_errors import blame_the_machine


def test_a_full_disk_is_no_failure_of_the_commit():
    with pytest.raises(CannotMeasureError, match="The disk is full"):
        blame_the_machine("building\nerror: [Errno 28] No space left on device\nfailed")
