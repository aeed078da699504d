"""Fill the report's template."""

import base64
import hashlib
import posixpath
from pathlib import Path

import jinja2
from markupsafe import Markup

from motionbeam.report import figures
from motionbeam.report.charts import chart_data
from motionbeam.report.results import Results
from motionbeam.report.timelines import HIT_THRESHOLD, MIN_SHOWN_SCORE

_TEMPLATES = Path(__file__).with_name("templates")
_SCRIPTS = ("tables.js", "charts.js", "events.js", "page.js")


def render_page(results: Results) -> str:
    """The content of the <html> element. It needs no other file, and may fetch none."""
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(_TEMPLATES),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}
    environment.filters |= {"base64": _base64, "duration": figures.duration}
    script = "\n".join((_TEMPLATES / name).read_text("utf-8") for name in _SCRIPTS)
    scores, basis = figures.headline(results)
    return environment.get_template("report.html").render(
        results=results,
        name=posixpath.basename(results.run),
        scores=scores,
        basis=basis,
        counts=list(figures.counts(results)),
        breakdowns=list(figures.breakdowns(results.metrics)),
        settings=results.settings and figures.changed_settings(results.settings),
        hit_threshold=HIT_THRESHOLD,
        min_score=MIN_SHOWN_SCORE,
        data=chart_data(results),
        style=Markup((_TEMPLATES / "style.css").read_text("utf-8")),
        script=Markup(script),
        script_hash=_base64(hashlib.sha256(script.encode()).digest()),
    )


def _base64(content: bytes) -> str:
    return base64.b64encode(content).decode()
