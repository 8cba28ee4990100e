"""A one-layer transformer of about 10,000 parameters that learns online. It needs the `transformer` extra."""

from collections.abc import Sequence
from functools import partial
from itertools import repeat
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax

from reverie.substrate.results import Prediction, Scores
from reverie.substrate.tokens import END, Token

WIDTH, HEADS, HIDDEN = 32, 4, 64
CHUNK = 1024  # tokens in one compiled call
PADDING = 0  # the id of no token: before a key's start, or unknown in a prompt

Weights = dict[str, Any]


class Transformer:
    """Predicts a token from the `window` before it, and takes one AdamW step on every `stride`-th token.

    On facts of five tokens, a stride of 5 is one step a fact, on its answer.
    """

    def __init__(self, seed: int, window: int, stride: int, learning_rate: float) -> None:
        self.seed, self.window, self.stride, self.learning_rate = seed, window, stride, learning_rate
        self.ids: dict[Token, int] = {}
        self.contexts: dict[str, list[int]] = {}
        self.position = 0
        self.state = self.new_state(rows=32)

    def observe(self, tokens: Sequence[Token], keys: Sequence[str] | None = None) -> Scores:
        rows = []  # the window, the token, the tokens known before it, whether to take a step
        fresh = []
        for token, key in zip(tokens, repeat("") if keys is None else keys, strict=False):
            fresh.append(key not in self.contexts)
            context = self.contexts.pop(key, [PADDING] * self.window)
            known = len(self.ids)
            token_id = self.ids.setdefault(token, known + 1)
            self.position += 1
            rows.append([*context, token_id, known, self.position % self.stride == 0])
            if token is not END:
                self.contexts[key] = [*context[1:], token_id]
        self.make_room()
        table = np.array(rows, np.int32).reshape(-1, self.window + 3)
        results = np.zeros((len(table), 2), np.float32)
        for start in range(0, len(table), CHUNK):
            part = table[start : start + CHUNK]
            padded = np.pad(part, ((0, CHUNK - len(part)), (0, 0)))
            self.state, scored = learn(self.state, padded, len(part), self.learning_rate)
            results[start : start + CHUNK] = np.asarray(scored)[: len(part)]
        novel = table[:, -3] > table[:, -2]
        return Scores(
            results[:, 0], results[:, 1] > 0, novel, np.array(fresh, bool), np.zeros_like(novel), []
        )

    def predict(self, context: Sequence[Token] | None = None, top_k: int = 5) -> list[Prediction]:
        ids = self.contexts.get("", []) if context is None else [self.ids.get(t, PADDING) for t in context]
        window = np.array(([PADDING] * self.window + ids)[-self.window :], np.int32)
        chances = np.exp(log_chances(self.state[0], window))
        ranked = sorted(self.ids, key=lambda token: -chances[self.ids[token]])
        return [Prediction(token, float(chances[self.ids[token]])) for token in ranked[:top_k]]

    def excite(self, ticks: int) -> int:
        return 0

    def new_state(self, rows: int) -> tuple[Weights, Any]:
        weights = initial_weights(np.random.default_rng(self.seed), rows, self.window)
        return weights, optax.adamw(self.learning_rate).init(weights)

    def make_room(self) -> None:
        """Double the vocabulary's rows until every token has one, and keep what was learned."""
        while len(self.ids) >= (rows := len(self.state[0]["embed"])):
            self.state = jax.tree.map(
                lambda new, old: jnp.asarray(new).at[tuple(map(slice, old.shape))].set(old),
                self.new_state(2 * rows),
                self.state,
            )


def initial_weights(random: np.random.Generator, rows: int, window: int) -> Weights:
    def uniform(outputs: int, inputs: int) -> Any:
        return random.uniform(-1, 1, (outputs, inputs)) / inputs**0.5

    weights = {
        "embed": random.normal(scale=0.02, size=(rows, WIDTH)),
        "place": random.normal(scale=0.02, size=(window, WIDTH)),
        **{name: uniform(WIDTH, WIDTH) for name in ("query", "key", "value", "merge")},
        "expand": uniform(HIDDEN, WIDTH),
        "contract": uniform(WIDTH, HIDDEN),
        "unembed": uniform(rows, WIDTH),
    }
    return {name: jnp.asarray(array, jnp.float32) for name, array in weights.items()}


@jax.jit  # type: ignore[untyped-decorator]
def log_chances(weights: Weights, window: Any) -> Any:
    """One layer needs only the last position's query."""
    inputs = weights["embed"][window] + weights["place"]  # (window, WIDTH)
    normal = jax.nn.standardize(inputs)
    query = (weights["query"] @ normal[-1]).reshape(HEADS, -1)
    keys, values = ((normal @ weights[name].T).reshape(len(window), HEADS, -1) for name in ("key", "value"))
    attention = jax.nn.softmax((keys * query).sum(-1) / (WIDTH / HEADS) ** 0.5, axis=0)  # (window, HEADS)
    state = inputs[-1] + weights["merge"] @ (attention[..., None] * values).sum(0).reshape(WIDTH)
    state += weights["contract"] @ jax.nn.gelu(weights["expand"] @ jax.nn.standardize(state))
    return jax.nn.log_softmax(weights["unembed"] @ jax.nn.standardize(state))


@partial(jax.jit, static_argnames="learning_rate")
def learn(state: Any, rows: Any, count: int, learning_rate: float) -> Any:
    """Score, and perhaps learn, the first `count` rows. Returns the state and each (surprise, hit)."""

    def one(at: int, carry: Any) -> Any:
        (weights, moments), results = carry
        window, (token, known, steps) = rows[at, :-3], rows[at, -3:]
        chances = log_chances(weights, window)
        ids = jnp.arange(len(chances))
        is_known = (ids > PADDING) & (ids <= known)
        chance = jnp.where(token > known, jax.nn.logsumexp(chances, where=~is_known), chances[token])
        hit = jnp.where(is_known, chances, -jnp.inf).argmax() == token

        def step() -> Any:
            gradient = jax.grad(lambda weights: -log_chances(weights, window)[token])(weights)
            updates, new_moments = optax.adamw(learning_rate).update(gradient, moments, weights)
            return optax.apply_updates(weights, updates), new_moments

        learned = jax.lax.cond(steps, step, lambda: (weights, moments))
        return learned, results.at[at].set(jnp.array([-chance / jnp.log(2), hit]))

    return jax.lax.fori_loop(0, count, one, (state, jnp.zeros((CHUNK, 2))))
