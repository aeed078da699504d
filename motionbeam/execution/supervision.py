"""Run one shard in a child process, and decide what each failure costs."""

import time
from collections.abc import Sequence
from typing import Any, NamedTuple

from motionbeam.execution.child import WHOLE_SHARD
from motionbeam.execution.children import Children
from motionbeam.execution.failures import Failure
from motionbeam.execution.tasks import Stage, Task
from motionbeam.schemas.errors import MotionbeamError

RETRY_PAUSES = (0.5, 4.0)  # seconds before the second and third tries


class Result(NamedTuple):
    """How one task ended: with a small value, or with the reason for its failure."""

    value: Any = None
    failure: str | None = None


def run_shard(stage: Stage, tasks: Sequence[Task], children: Children) -> list[Result]:
    """Each task's result. Raises MotionbeamError for a failure that must end the job."""

    def attempt(some: Sequence[Task]) -> dict[int, Any]:
        with children.borrow(runs_networks=stage.device is not None) as child:
            answers = dict(child.run(stage, some))
        children.raise_if_stopped()  # then the child was killed on purpose
        return answers

    def alone(task: Task) -> Any:
        answers = attempt([task])
        return answers[0] if 0 in answers else answers[WHOLE_SHARD]

    answers, results = attempt(tasks), []
    for position, task in enumerate(tasks):
        if position in answers or len(tasks) == 1:
            answer = answers.get(position, answers.get(WHOLE_SHARD))
        else:  # the shard broke off, and only a run of its own shows whether this task is to blame
            answer = alone(task)
        for pause in RETRY_PAUSES:
            if isinstance(answer, Failure) and answer.may_pass:
                time.sleep(pause)
                answer = alone(task)
        results.append(_result(stage, task, answer))
    return results


def _result(stage: Stage, task: Task, answer: Any) -> Result:
    if not isinstance(answer, Failure):
        return Result(answer)
    if answer.ends_job:
        raise answer.ends_job(answer.reason)
    if stage.stall_seconds is None:
        raise MotionbeamError(f"{task.name}: {answer.reason}\n{answer.details}".strip())
    return Result(failure=answer.reason)
