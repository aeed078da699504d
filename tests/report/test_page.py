"""The report, in a real browser."""

import base64
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest

import motionbeam
from benchmarks import made_up_runs
from motionbeam.schemas.tables import ERRORS, PREDICTIONS, TIMELINE, VIDEOS
from motionbeam.store import files
from motionbeam.store.job_log import StageLog
from motionbeam.tubes.model import DetectorModel, write_model
from tests.report.browser import chromium, open_page, table_rows

ODD_NAMES = sorted(["</script><img src=x>", "{{ 7 * 7 }}", "\"'&amp;<!--", "__proto__", "跳 é"])
PLAY = """
const [clips, done] = [[...document.querySelectorAll("video")], arguments[0]];
(async () => {
  for (const clip of clips) {
    clip.scrollIntoView();
    while (!clip.error && !clip.currentTime) await new Promise((wake) => setTimeout(wake, 20));
  }
  done(clips.map((clip) => clip.error?.message ?? [clip.videoWidth, clip.videoHeight]));
})();
"""


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture
def show(browser):
    yield lambda run: open_page(browser, Path(motionbeam.write_report(run.url)))
    assert browser.get_log("browser") == []


def find(browser, selector):
    return browser.find_elements("css selector", selector)


def click(browser, selector):
    browser.execute_script("document.querySelector(arguments[0]).click()", selector)


def test_a_run_of_ucf101s_size_is_a_small_page_to_search(browser, show, tmp_path, clip):
    classes = [f"Action{number:03}" for number in range(101)]
    run = made_up_runs.recognition_run(str(tmp_path / "run"), clip, classes, 13_320)
    show(run)
    assert files.size(run.path("report.html")) < 2e6
    assert browser.execute_script("return document.querySelectorAll('*').length") < 2000
    accuracy = files.read_json(run.path("metrics.json"))["accuracy"]
    assert find(browser, ".figures strong")[0].text == f"{accuracy:.1f}%"
    assert browser.execute_async_script(PLAY) == [[320, 240]] * 6

    click(browser, "#video-table [aria-label='Next page']")
    assert table_rows(browser, "video-table")[0][0] == "Action012/v_00012.avi"
    find(browser, "#video-table input")[0].send_keys("V_13319")
    assert [row[0] for row in table_rows(browser, "video-table")] == ["Action088/v_13319.avi"]
    true, given, count = table_rows(browser, "confused")[0]
    click(browser, "#confused tbody tr")
    assert {tuple(row[1:3]) for row in table_rows(browser, "video-table")} == {(true, given)}
    assert find(browser, "#video-table .muted")[0].text.endswith(f" of {count}")

    click(browser, "#class-table th:last-child button")
    worst = table_rows(browser, "class-table")[0]
    per_class = files.read_json(run.path("metrics.json"))["per_class"]
    assert float(worst[-1]) == round(min(own["ap"] for own in per_class.values()), 1)
    click(browser, "#class-table tbody tr")
    assert f"{worst[0]}, AP " in find(browser, "#curves")[0].text


@pytest.mark.parametrize("make", [made_up_runs.recognition_run, made_up_runs.detection_run])
def test_names_stay_text_and_credentials_stay_out(browser, show, tmp_path, clip, make):
    run = make(str(tmp_path / "<b>{{ run }}"), clip, ODD_NAMES, 30)
    url = "https://ann:secret@example.com/a.mp4?token=secret"
    errors = [
        {"video_id": ODD_NAMES[0], "stage": "inspect", "reason": f"<i>{url}"},
        {"video_id": ODD_NAMES[1], "stage": "decode", "reason": "cut short"},
    ]
    run.write_table("errors", pa.Table.from_pylist(errors, ERRORS))
    show(run)
    assert b"secret" not in files.read_bytes(run.path("report.html"))
    assert browser.title.startswith("<b>{{ run }}") and not find(browser, "img:not(.clips img), i")
    assert [row[0] for row in table_rows(browser, "class-table")] == ODD_NAMES
    assert table_rows(browser, "error-table")[0] == [
        ODD_NAMES[0],
        "inspect",
        "<i>https://example.com/a.mp4",
    ]
    assert find(browser, "figcaption .muted")[0].text.rpartition("/")[0] in ODD_NAMES
    assert "Damaged 1\nFailed 1" in find(browser, ".counts")[0].text


def test_tubes_lie_on_their_timeline_beside_the_truth(browser, show, tmp_path, clip):
    show(made_up_runs.detection_run(str(tmp_path / "run"), clip, ["jump", "wave"], 4))
    lanes, truth, best = find(browser, ".lanes, .lanes span")[:3]
    assert truth.text == "truth: jump" and "jump 0." in best.text
    shares = (
        np.array([truth.rect["x"] - lanes.rect["x"], truth.rect["width"]]) / lanes.rect["width"]
    )
    assert shares == pytest.approx([5 / 30, 21 / 30], abs=0.01)
    assert set(map(tuple, browser.execute_async_script(PLAY))) == {(320, 240)}


def test_a_prediction_has_its_windows(browser, show, tmp_path, clip):
    run = made_up_runs.start_run(str(tmp_path / "run"), clip, ["monday"], 1, tracked=True)
    row = {"video_id": "monday/v_00000.avi", "label": "monday", "predicted": "jump"}
    row |= {"scores": [1, 0.25], "num_trajectories": 500, "start_frame": 0, "end_frame": 14}
    run.write_table("predictions", pa.Table.from_pylist([row], PREDICTIONS))
    windows = [row, row | {"start_frame": 15, "end_frame": 29, "predicted": "wave"}]
    run.write_table("timeline", pa.Table.from_pylist(windows, TIMELINE))
    show(run)
    assert table_rows(browser, "video-table")[0][2:4] == ["jump", "0.75"]
    assert [span.text for span in find(browser, ".lanes span")] == ["jump", "wave"]
    assert not find(browser, "#confusion, #mistakes")


def test_training_has_its_loss_and_transitions(browser, show, tmp_path, clip):
    run = made_up_runs.start_run(str(tmp_path / "run"), clip, ["jump"], 2, tracked=False)
    transitions = [np.empty((0, 3), int)] * 6
    transitions[3] = np.array([[0, 0, 14], [0, 1, 5], [0, 5, 1]])  # on the 5 × 5 grid
    model = DetectorModel(
        "0" * 32, ["jump"], motionbeam.Settings(), 0, transitions, [], [], [(20, 9.0), (40, 3.0)]
    )
    write_model(run.path("models/detector"), model)
    run.write_document("metrics.json", files.to_json({"validation": None}))
    show(run)
    assert find(browser, "#losses path")[-1].get_attribute("d").count("L") == 1
    assert find(browser, "#transitions figcaption")[3].text == (
        "5 × 5\n20 pairs, 30.0% moving; moves kept: 1"
    )
    is_painted = browser.execute_script(
        "const pen = document.querySelectorAll('#transitions canvas')[3].getContext('2d');"
        "const size = pen.canvas.width, middle = (cell) => ((cell + 0.5) * size) / 25;"
        "const pixels = pen.getImageData(0, 0, size, size).data;"
        "return [0, 1].map(row => [0, 1, 2].map("
        "  column => pixels[4 * (middle(row) * size + middle(column)) + 3] > 0))"
    )
    assert is_painted == [[True, True, False], [False] * 3]


def test_a_job_whose_videos_all_failed_has_its_causes_and_times(browser, show, tmp_path, clip):
    run = made_up_runs.start_run(str(tmp_path / "run"), clip, ["jump"], 1, tracked=True)
    run.write_table("videos", VIDEOS.empty_table())
    error = {"video_id": "a.avi", "stage": "inspect", "reason": "the file is empty"}
    run.write_table("errors", pa.Table.from_pylist([error], ERRORS))
    log = StageLog(run.path("job", "0" * 32, "01-inspect"))
    log.write_plan("Reading headers", [["a.avi"]], [1])
    log.finish(0, [error["reason"]])
    ended = log.read_marks({0: "failed"})[0]["time"]
    files.write_json(f"{log.url}/0.started", {"time": ended - 75})
    show(run)
    assert table_rows(browser, "error-table") == [list(error.values())]
    assert table_rows(browser, "job")[1] == ["Reading headers", "1", "", "1 min 15 s"]


OVERFLOWS = """return [...document.querySelectorAll("td, canvas, .lanes")]
  .filter((one) => one.getBoundingClientRect().right > document.body.clientWidth).length"""


@pytest.fixture
def emulate(browser):
    yield lambda name, **values: browser.execute_cdp_cmd(f"Emulation.{name}", values)
    browser.execute_cdp_cmd("Emulation.setEmulatedMedia", {})
    browser.execute_cdp_cmd("Emulation.clearDeviceMetricsOverride", {})


@pytest.mark.parametrize("make", [made_up_runs.recognition_run, made_up_runs.detection_run])
def test_paper_and_narrow_windows_lose_nothing(browser, show, emulate, tmp_path, clip, make):
    show(make(str(tmp_path / "run"), clip, [f"Action{n}" for n in range(15)], 60))
    emulate("setDeviceMetricsOverride", width=600, height=900, deviceScaleFactor=1, mobile=False)
    assert browser.execute_script(OVERFLOWS) == 0
    browser.execute_script(
        "addEventListener('beforeprint', () => window.printed = "
        "document.querySelectorAll('#video-table tbody tr').length)"
    )
    browser.print_page()
    assert browser.execute_script("return printed") == 60
    assert len(table_rows(browser, "video-table")) == 12
    emulate("setEmulatedMedia", media="print")
    assert browser.execute_script(OVERFLOWS) == 0 and not find(browser, "nav")[0].is_displayed()
    assert find(browser, ".clips img")[0].get_property("naturalWidth") == 320
    assert find(browser, ".clips img")[0].is_displayed()
    assert find(browser, ".bar span")[0].value_of_css_property("print-color-adjust") == "exact"


def test_the_matrix_follows_the_theme_and_failed_videos_count(
    browser, show, emulate, tmp_path, clip
):
    def corner():
        return browser.execute_async_script(
            "requestAnimationFrame(() => requestAnimationFrame(() => arguments[0]("
            "document.querySelector('#matrix canvas').toDataURL())))"
        )

    run = made_up_runs.recognition_run(str(tmp_path / "run"), clip, ["jump", "wave"], 8)
    error = {"video_id": "z.avi", "stage": "inspect", "reason": "the file is empty"}
    run.write_table("errors", pa.Table.from_pylist([error], ERRORS))
    run.write_settings(motionbeam.Settings().updated({"video": {"fps": 4.0040000000000004}}))
    show(run)
    light = corner()
    emulate("setEmulatedMedia", features=[{"name": "prefers-color-scheme", "value": "dark"}])
    assert corner() != light
    assert "Videos 9" in find(browser, ".counts")[0].text
    assert table_rows(browser, "video-table")[-1][-1] == "failed"
    assert ["video.fps", "4.004"] in table_rows(browser, "job")


def test_a_drawn_movie_plays(browser, tmp_path, clip):
    run = made_up_runs.detection_run(str(tmp_path / "run"), clip, ["jump"], 1)
    motionbeam.draw(run.url, "jump/v_00000.avi", movie := tmp_path / "a.mp4", size=121)
    source = f"data:video/mp4;base64,{base64.b64encode(movie.read_bytes()).decode()}"
    (page := tmp_path / "a.html").write_text(f'<video src="{source}" muted autoplay></video>')
    open_page(browser, page)
    assert browser.execute_async_script(PLAY) == [[162, 122]]
