"""FindPeople, which ExtractTrajectories applies if the settings name a person detector."""

import apache_beam as beam

from motionbeam.execution.tasks import Plan, Task
from motionbeam.inputs.model_folders import local_folder
from motionbeam.schemas.records import InspectedVideo
from motionbeam.schemas.settings import Settings
from motionbeam.steps import people
from motionbeam.store.run_folder import RunFolder
from motionbeam.transforms.base import Transform
from motionbeam.transforms.results import Finish, Results
from motionbeam.transforms.run_tasks import RunTasks


class FindPeople(Transform):
    """Takes InspectedVideos, and gives them with their person boxes."""

    def __init__(self, run: RunFolder, settings: Settings) -> None:
        super().__init__()
        model = local_folder(settings.people.model) or settings.people.model
        self._run, self._settings = run, settings.updated({"people": {"model": model}})

    def expand(self, given: Results) -> Results:
        run, settings, pipeline = self._run, self._settings, given.videos.pipeline
        weights = (
            pipeline
            | beam.Create([Plan(None, [Task(name="the person detector")])], reshuffle=False)
            | RunTasks(people.model_stage(settings), run)
            | "Key" >> beam.FlatMap(lambda outcome: outcome.values)
        )
        return (
            given.videos
            | "Plan" >> beam.FlatMap(people.plan_people, beam.pvalue.AsList(weights), run, settings)
            | RunTasks(people.people_stage(settings), run)
            | Finish("people", people.finish_people, InspectedVideo, run, [given.errors])
        )
