import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from matplotlib.figure import Figure

from vgg16.evaluation import Evaluation
from vgg16.inference.results import Prediction, Result
from vgg16.model.labels import imagenet_labels, named_labels
from vgg16.plots import evaluation_figure
from vgg16.plots.confusions import draw_confusions


def scored(labels, answers):
    evaluation = Evaluation(labels)
    for truth, answer, probability in answers:
        evaluation.add(Result("gone.jpg", (Prediction(answer, "", "", probability),)), truth)
    return evaluation


def drawn(evaluation):
    axes = Figure().subplots()
    draw_confusions(axes, evaluation)
    return axes


@settings(max_examples=15)
@given(st.lists(st.tuples(st.integers(0, 4), st.integers(0, 30), st.just(0.5)), min_size=1, max_size=60))
def test_the_matrix_holds_every_photo_and_colours_errors_apart(answers):
    axes = drawn(scored(named_labels(list(map(str, range(31)))), answers))
    rows, columns = ([text.get_text() for text in names] for names in (axes.get_yticklabels(), axes.get_xticklabels()))
    assert sum(int(text.get_text()) for text in axes.texts) == len(answers)
    for text in axes.texts:
        column, row = text.get_position()
        red, _, blue, _ = np.asarray(axes.images[0].get_array())[row, column]
        assert (blue > red) == (rows[row] == columns[column])
        if columns[column].isdecimal():
            assert int(text.get_text()) == answers.count((int(rows[row]), int(columns[column]), 0.5))


def test_many_classes_rank_the_pairs_by_count_and_then_confidence():
    right = [(index, index, 0.9) for index in range(200)]
    axes = drawn(scored(imagenet_labels(), [*right, (1, 0, 0.3), (2, 3, 0.8), *[(134, 517, 0.2)] * 2]))
    assert not axes.images
    assert [text.get_text() for text in axes.get_yticklabels()] == [
        "crane (134) → crane (517)",
        "great white shark → tiger shark",
        "goldfish → tench",
    ]
    assert [text.get_text() for text in axes.texts] == ["2 of 3", "1 of 2", "1 of 2"]
    assert "All 200 classes" in drawn(scored(imagenet_labels(), right)).texts[0].get_text()


def test_names_stay_text_and_few_classes_have_no_top_5():
    figure = evaluation_figure(scored(named_labels(["$a^{$", "b"]), [(0, 1, 0.7), (1, 1, 0.7)]))
    figure.draw_without_rendering()  # would raise if `$` began mathematics
    assert figure.get_suptitle().strip() == "Top-1 50.0% on 2 images"
