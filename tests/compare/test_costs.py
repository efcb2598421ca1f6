import pytest

from benchmarks import savings
from foldlog.compare import compare
from foldlog.compare.table import dollars
from foldlog.projections.tokens import prices
from tests.talk import agent, chat, user


@pytest.fixture
def wordy(log):
    """Three turns. Each message is 1,504 tokens, and a request adds 3."""
    said = [role(word + " cat" * 1499) for word in ("one", "two", "three") for role in (user, agent)]
    log.conversation("t").append(*said)
    return lambda **policy: compare(log, [policy]).results[0]


def test_an_identical_prefix_is_read_at_the_cached_price(wordy):
    full, price = wordy(strategy="full"), prices("gpt-4o-mini")

    assert full.curve == [1507, 4515, 7523]
    assert (full.cached_tokens, full.continued) == (1504 + 3 * 1504, 2)
    assert full.cost == pytest.approx(13_545 * price.input)
    assert full.cached_cost == pytest.approx(6016 * price.cached_read + 7529 * price.input)


def test_a_window_that_slides_loses_the_cache(wordy):
    window = wordy(strategy="window", k=1)
    assert (window.cached_tokens, window.continued) == (1504, 1)


def test_a_prefix_under_the_minimum_is_not_cached(log):
    log.conversation("t").append(*chat(10))
    full = compare(log, [{"strategy": "full"}])["full"]
    assert (full.cached_tokens, full.continued, full.cached_cost) == (0, 9, full.cost)


def test_claude_charges_for_writes_and_has_its_own_minimum(wordy):
    sonnet, price = wordy(strategy="full", model="claude-sonnet-4-5"), prices("claude-sonnet-4-5")
    haiku = wordy(strategy="full", model="claude-haiku-4-5")

    written = sonnet.total_tokens - sonnet.cached_tokens
    assert price.cache_write > price.input
    assert sonnet.cached_cost == pytest.approx(
        sonnet.cached_tokens * price.cached_read + written * price.cache_write
    )
    assert sonnet.cached_tokens == pytest.approx(1.5 * 4 * 1504, abs=3)
    assert haiku.cached_tokens == pytest.approx(1.5 * 3 * 1504, abs=3)


def test_an_unknown_price_is_not_zero(wordy):
    found = wordy(strategy="trim", model="our-own-model", budget=5000)
    assert (found.cost, found.cached_cost, found.prompts) == (None, None, 3)


@pytest.mark.parametrize(
    ("cost", "text"), [(None, "?"), (0, "$0"), (0.004567, "$0.00457"), (0.5, "$0.500"), (1234.5, "$1,234.50")]
)
def test_dollars_keep_three_figures(cost, text):
    assert dollars(cost) == text


def test_auto_saves_most_tokens_of_a_long_ticket_and_keeps_its_facts(log):
    found = savings.savings(log, seed=11, models=["gpt-5"])  # Its cheap cache favours `full`.

    assert found.stored_tokens == pytest.approx(134_000, rel=0.01)
    assert found.request_kept
    assert min(found.facts_held, found.facts_answered) >= 19
    assert found.cut > 0.92
    assert found.cheaper


def test_autos_prefix_is_steady_on_an_ordinary_chat(log):
    assert savings.steadiness(log, seed=11, turns=120) >= 0.8
