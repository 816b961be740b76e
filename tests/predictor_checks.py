"""What `join` and `step(candidates=)` must do, on any predictor."""

import numpy as np

from nextword.search.protocol import NOTHING


def check_joining(predictor, sources=None, history_lengths=(2, 0, 70, 9)):
    """70 tokens are more than a Transformer's window, or a test's cache, holds."""
    rng, states = np.random.default_rng(0), []
    for source, length in zip(sources or [NOTHING] * 4, history_lengths):
        state = predictor.start([source], rng.integers(1, predictor.size, length))
        states.append(predictor.select(state, np.array([[0, 0]])))
    joined = predictor.join([predictor.join(states[:2]), *states[2:]])
    for turn in range(4):
        if turn == 2:  # The first group leaves, and the others swap their rows.
            joined = predictor.select(joined, np.arange(2, 2 * len(states)).reshape(-1, 2)[:, ::-1])
            states = [predictor.select(state, np.array([[1, 0]])) for state in states[1:]]
        tokens = rng.integers(1, predictor.size, (len(states), 2))
        together = predictor.step(joined, tokens.ravel())
        apart = [predictor.step(state, own) for state, own in zip(states, tokens)]
        assert np.allclose(together.logprobs, np.concatenate([step.logprobs for step in apart]), atol=2e-4)
        joined, states = together.state, [step.state for step in apart]


def check_candidates(predictor, sources=None):
    rng = np.random.default_rng(0)
    state = predictor.start(sources or [NOTHING] * 2, np.array([0, 2]))
    for candidates in (rng.integers(predictor.size, size=(2, 5)), np.arange(predictor.size), np.array([3, 3])):
        tokens = rng.integers(2, 6, 2)
        whole, few = predictor.step(state, tokens), predictor.step(state, tokens, candidates=candidates)
        assert np.array_equal(few.tokens, np.broadcast_to(candidates, (2, candidates.shape[-1])))
        assert np.allclose(few.logprobs, np.take_along_axis(whole.logprobs, few.tokens, 1), atol=1e-5)
        assert np.allclose(few.end, whole.end, atol=1e-5)
        assert np.allclose(predictor.step(few.state, tokens).logprobs, predictor.step(whole.state, tokens).logprobs)
        state = few.state
