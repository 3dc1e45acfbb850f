"""The closed forms, against scikit-learn and plain loops that really leave each photo out."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.linear_model import Ridge as PlainRidge

from vgg16 import Architecture
from vgg16.inference.familiarity import distances
from vgg16.training.familiar import familiarity
from vgg16.training.head import Features, fit_head
from vgg16.training.repeats import mean_colour, photo_numbers, sketch_of
from vgg16.training.ridge import Ridge


@given(st.integers(0, 999), st.integers(6, 24), st.integers(2, 40), st.sampled_from([0.01, 0.3, 3]))
def test_ridge_equals_fitting_again_without_each_group(seed, count, width, strength):
    rng = np.random.default_rng(seed)
    rows, truths = rng.normal(1, width**-0.5, (count, width)).astype("f"), np.arange(count) % 3
    scales, weights = (rng.uniform(0.5, 2, size).astype("f") for size in (width, count))
    groups = np.concatenate([[-1, -2, -3], rng.integers(0, count, count - 3)])
    fit = Ridge(rows, scales, truths, weights, groups).solve(strength)

    def plain(kept):
        model = PlainRidge(strength).fit((rows * scales)[kept].astype(float), np.eye(3)[truths[kept]], weights[kept])
        return model.predict(rows * scales)

    for scores in rows @ fit.kernel + fit.bias, fit.fitted:
        np.testing.assert_allclose(scores, plain(slice(None)), atol=2e-3)
    for group in set(groups):
        inside = groups == group
        np.testing.assert_allclose(fit.left_out[inside], plain(~inside)[inside], atol=0.01)


def features(rows, truths):
    return Features(rows.astype("f"), truths, np.arange(len(rows)))


def test_leaving_out_does_not_count_against_a_photos_own_class():
    """Noise has no classes, so half of it is right by chance. One photo at a time, almost none would be."""
    architecture, rng = Architecture(classes=2, size=32, width=1 / 16, head="pooled"), np.random.default_rng(0)
    truths = np.arange(6) % 2
    draws = [features(rng.normal(size=(6, 208)), truths) for _ in range(40)]
    heads = [fit_head(architecture, draw, features(draw.rows[:0], truths[:0]), refit=False) for draw in draws]
    assert np.mean([head.best.validation.accuracy for head in heads]) == pytest.approx(0.5, abs=0.12)


@pytest.mark.parametrize("seed", range(3))
def test_the_unfamiliar_limit_comes_from_photos_that_were_left_out(seed):
    architecture = Architecture(classes=3, size=32, width=1 / 16, head="moments")
    rng, truths = np.random.default_rng(seed), np.arange(12) % 3
    rows = rng.normal(size=(3, 208))[truths] + rng.normal(size=(12, 208)) * rng.uniform(0.1, 2, 208)
    nothing, nearest = features(rows[:0], truths[:0]), []
    for place in range(12):
        table, _ = familiarity(architecture, features(np.delete(rows, place, 0), np.delete(truths, place)), nothing)
        nearest.append(distances(table, rows[[place]]).min())
    _, [limit] = familiarity(architecture, features(rows, truths), nothing)
    assert limit == pytest.approx(np.quantile(nearest, 0.99) * 13 / 12, rel=1e-4)


def test_five_photos_a_class_mark_few_of_their_own_kind_and_all_of_another():
    architecture = Architecture(classes=3, size=32, width=1 / 4, head="moments")
    rng, own, other = np.random.default_rng(0), [], []
    for _ in range(20):
        centres, truths = rng.normal(size=(4, 832)), np.arange(315) % 3
        rows = centres[truths] + rng.normal(size=(315, 832)) * rng.uniform(0.8, 1.2, (315, 1))
        table, [limit] = familiarity(architecture, features(rows[:15], truths[:15]), features(rows[:0], truths[:0]))
        own.append(distances(table, rows[15:]).min(axis=1) > limit)
        other.append(distances(table, centres[3] + rng.normal(size=(20, 832))).min(axis=1) > limit)
    assert np.mean(own) < 0.03 and np.mean(other) > 0.9


def test_repeats_share_a_number_unless_every_photo_looks_alike(monkeypatch):
    monkeypatch.setattr("vgg16.training.repeats._GAPS_AT_ONCE", 20)
    rng = np.random.default_rng(0)
    photos = list(rng.integers(0, 250, (7, 16, 16, 3), np.uint8))
    sketches = list(map(sketch_of, [*photos, photos[2] + 1, photos[2] + 2, photos[2] + 5]))
    assert photo_numbers(sketches).tolist() == [0, 1, 2, 3, 4, 5, 6, 2, 2, 9]
    assert mean_colour(sketches[:7]) == pytest.approx(np.mean(photos, axis=(0, 1, 2)))
    frames = [sketch_of(photos[0] + rng.integers(0, 2, (16, 16, 3), np.uint8)) for _ in range(5)]
    assert photo_numbers([*frames, frames[3]]).tolist() == [0, 1, 2, 3, 4, 3]
