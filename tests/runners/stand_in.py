from concurrent.futures import ThreadPoolExecutor

from apache_beam.runners.portability.fn_api_runner import FnApiRunner
from apache_beam.runners.runner import PipelineResult


class StandInRunner(FnApiRunner):
    """Counts as a cluster, so its workers take that path, but runs here and opens no port."""

    def run_pipeline(self, pipeline, options):
        return _Submitted(ThreadPoolExecutor(1).submit(super().run_pipeline, pipeline, options))


class _Submitted(PipelineResult):
    def __init__(self, running):
        self._running = running

    def wait_until_finish(self, duration=None):
        return self._running.result().wait_until_finish()

    def metrics(self):
        return self._running.result().metrics()
