import numpy as np
from sklearn.svm import SVC

from motionbeam.classify.labelling import Labeller, Opinion
from motionbeam.classify.streaming import train_streaming
from motionbeam.classify.svm import train_svms


def test_equals_linear_svms_trained_on_the_vectors():
    random = np.random.default_rng(0)
    classes = np.arange(60) % 3
    vectors, unseen = (
        random.normal(size=(60, 200)) + classes[:, None] / 5,
        random.normal(size=(9, 200)),
    )
    svms = train_svms(vectors @ vectors.T, np.equal.outer(classes, range(4)), c=100)
    scores = svms.scores(unseen @ vectors.T)
    for number in range(3):
        expected = (
            SVC(C=100, kernel="linear").fit(vectors, classes == number).decision_function(unseen)
        )
        np.testing.assert_allclose(scores[:, number], expected, atol=1e-3)
    assert (scores[:, 3] == -1).all()


def test_the_streaming_solver_is_as_accurate_as_the_exact_one():
    random = np.random.default_rng(0)
    classes = np.arange(3000) % 10
    vectors = 1 + 0.08 * random.normal(size=(10, 2000))[classes] + random.normal(size=(3000, 2000))
    vectors = (2 * vectors / np.linalg.norm(vectors, axis=1, keepdims=True)).astype(np.float32)
    training, test, members = (
        vectors[:1000],
        vectors[1000:],
        np.equal.outer(classes[:1000], range(10)),
    )
    exact = train_svms(training @ training.T, members, c=100).scores(test @ training.T)
    weights, biases = train_streaming(training.__getitem__, members, c=100, seed=0)
    accuracies = [
        np.mean(one.argmax(1) == classes[1000:]) for one in (exact, test @ weights.T + biases)
    ]
    assert 0.3 < accuracies[0] < 0.95
    assert accuracies[1] > accuracies[0] - 0.01


def test_only_taught_classes_are_given():
    classes, margins = ["rest", "run", "sit"], [-1, -2, -3]
    labeller = Labeller(classes, num_moving=[0, 4, 4], num_still=[3, 0, 1])
    assert labeller.judge(Opinion(margins), is_still=False) == ("run", margins, None)
    assert labeller.judge(None, is_still=True) == ("rest", [0.5, -1, -0.5], 4 / 6)
    assert labeller.judge(Opinion([-3, 9, -2]), is_still=True).predicted == "sit"
    assert Labeller(classes, [4, 4, 4], [3, 0, 0]).judge(Opinion([-1, 1, -1], 2), True)[2] < 0.1
    never_still = Labeller(classes, [4, 4, 4], [0, 0, 0])
    assert never_still.judge(None, is_still=True) == (None, None, None)
    assert never_still.judge(Opinion(margins), is_still=True).predicted == "rest"
    assert never_still.judge(Opinion(margins, 1, [True] * 3), True) == (None, margins, None)
