import pytest

from motionbeam.cli.configuration import read_changes, take_beam_args
from motionbeam.schemas.errors import UsageError
from motionbeam.schemas.settings import Settings


@pytest.fixture
def read(tmp_path):
    def read_text(text, *assignments):
        (tmp_path / "a.yaml").write_text(text)
        return read_changes([str(tmp_path / "a.yaml")], assignments)

    return read_text


def test_values_mean_what_was_typed(read):
    changes = read(
        "seed: 010\nsvm: {c: 1.50}\npeople: {labels: [007, NA]}\nbeam: {flink_version: 1.20}"
    )
    assert take_beam_args(changes) == ["--flink_version=1.20"]
    settings = Settings().updated(changes)
    assert (settings.seed, settings.svm.c, settings.people.labels) == (10, 1.5, ("007", "NA"))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            "seed: 1\nvideo:\n  fsp: 3",
            r"line 3: unknown setting 'video.fsp'; did you mean 'video.fps'",
        ),
        ("svm:\n  c: 1,5", r"line 2: svm.c is '1,5', but must be a number"),
        ("job:\n  stall_seconds: 1:30", r"line 2: job.stall_seconds is '1:30', but must be"),
        ("svm:\n  c:5", "line 1: svm is a group of settings"),
    ],
)
def test_a_bad_setting_names_its_line(read, text, message):
    with pytest.raises(UsageError, match=rf"a\.yaml, {message}"):
        read(text)


def test_a_value_that_is_overridden_is_not_blamed(read):
    assert read("svm: {c: many}", "svm.c=2") == {"svm": {"c": 2}}
    assert read("svm: {c: 2}", "svm.c=many") == {"svm": {"c": "many"}}
