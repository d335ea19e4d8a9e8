"""The bugs that `make plant-bugs` plants still fit the source."""

import pytest

from harness.programs import ROOT
from plant_bugs import BUGS


@pytest.mark.parametrize("bug", BUGS, ids=lambda bug: bug.name)
def test_a_bug_changes_one_place(bug):
    source = (ROOT / "src" / bug.file).read_text()
    assert bug.planted_in(source) != source
