import hypothesis
import hypothesis.strategies as st
import numpy as np
import pytest

from uapjax.training import EnsembleScores


@pytest.mark.parametrize("count", [2, 9])
def test_a_calibrated_gaussian_ensemble_has_its_known_scores(count, rng):
    draws = 3 * rng.normal(size=(400, count + 1, 100))
    scores = EnsembleScores.of(draws[:, 1:], draws[:, 0])
    assert scores.crps == pytest.approx(3 / np.sqrt(np.pi), rel=0.02)
    assert scores.spread_over_error == pytest.approx(1, abs=0.02)
    assert scores.coverage == pytest.approx(0.9, abs=0.01)
    np.testing.assert_allclose(scores.ranks, 1 / (count + 1), atol=0.01)
    narrow = EnsembleScores.of(draws[:, 1:] / 2, draws[:, 0])
    assert narrow.spread_over_error < 0.6 and narrow.coverage < scores.coverage


@hypothesis.given(st.integers(0, 99), st.integers(2, 5))
def test_scores_match_their_literal_definitions(seed, count):
    rng = np.random.default_rng(seed)
    members, truth = rng.integers(0, 4, (4, count, 3)) * 1.0, rng.integers(0, 4, (4, 3)) * 1.0
    truth[0, 0], weights = np.nan, rng.uniform(1, 2, 3)
    crps, ranks, total = 0, np.zeros(count + 1), 0
    for case, place in np.argwhere(~np.isnan(truth)):
        own, value, weight = members[case, :, place], truth[case, place], weights[place]
        apart = sum(abs(a - b) for a in own for b in own) / (2 * count * (count - 1))
        crps += weight * (np.abs(own - value).mean() - apart)
        possible = range((own < value).sum(), (own <= value).sum() + 1)
        ranks[possible] += weight / len(possible)
        total += weight
    whole = EnsembleScores.of(members, truth, weights)
    halves = [EnsembleScores.of(members[i], truth[i], weights) for i in (np.s_[:1], np.s_[1:])]
    for scores in (whole, EnsembleScores.pooled(halves)):
        assert scores.crps == pytest.approx(crps / total)
        assert (scores.spread, scores.error) == pytest.approx((whole.spread, whole.error))
        np.testing.assert_allclose(scores.ranks, ranks / total, atol=1e-12)
