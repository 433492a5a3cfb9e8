import pytest

from whisker.figures.scene import PLACEMENTS_A_PAGE
from whisker.tasks import placements


@pytest.fixture(scope="session", autouse=True)
def one_page_of_placements():
    """Drawing them costs more than a test's trials. The job of trials in tests/regression draws several pages."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(placements, "MOST_BEFORE_A_JOB", PLACEMENTS_A_PAGE)
        yield
