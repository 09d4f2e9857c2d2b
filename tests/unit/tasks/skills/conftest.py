import pytest

from tests.support.market import NO_EXPLANATION, SkillsPipeline, generate_market_tables


@pytest.fixture(scope="session")
def market_tables():
    return generate_market_tables(900)


@pytest.fixture(scope="session")
def pipeline(market_tables, tmp_path_factory):
    return SkillsPipeline(
        market_tables, tmp_path_factory.mktemp("market"), NO_EXPLANATION
    ).preprocess()
