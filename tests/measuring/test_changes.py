import pytest

from loaders.sources import open_source
from tests.support import VAL
from workbench.measuring.data import survey
from workbench.measuring.data.changes import digests_of


@pytest.mark.parametrize("kind", ["folder", "records"])
def test_sizes_that_the_survey_has_give_the_same_digests(kind, records, monkeypatch):
    source = open_source(VAL if kind == "folder" else records)
    population = survey.Population(source, seed=0, max_drawn=4)
    surveyed = population.survey(4)
    wanted = digests_of(source, surveyed)
    monkeypatch.setattr(type(source), "sample_bytes", lambda *_: pytest.fail("sized again"))
    assert digests_of(source, surveyed, population.all_sizes()) == wanted


def test_a_source_that_was_sized_in_part_does_not_claim_all_sizes(monkeypatch):
    monkeypatch.setattr(survey, "_MAX_SIZED", 10)
    assert survey.Population(open_source(VAL), seed=0, max_drawn=4).all_sizes() is None
