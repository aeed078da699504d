"""What the three jobs on trajectories do before and after their pipelines."""

import contextlib
import functools
from collections.abc import Iterator, Sequence

from motionbeam.encoding.layout import channels
from motionbeam.execution.disk import require_room
from motionbeam.execution.extras import require_extra
from motionbeam.execution.job import Job
from motionbeam.execution.runner import Runner
from motionbeam.schemas.settings import Settings
from motionbeam.steps.extraction import load_kernels
from motionbeam.steps.learning.vectors import MODEL_VECTORS
from motionbeam.steps.person_masks import PersonMasks
from motionbeam.store.run_folder import RunFolder

_SHAPE_VECTORS = ("seed", "video", "trajectories", "appearance", "storage", "encoding", "folds")


@contextlib.contextmanager
def tracking_job(
    run: RunFolder,
    runner: Runner | None,
    settings: Settings,
    masks: PersonMasks,
    sizes: Sequence[tuple[int, int]] = (),
    reads: Sequence[str] = (),
) -> Iterator[Job]:
    """`sizes` holds the number of training and of other videos for each set of vectors."""
    job = Job(run, runner, [*reads, *masks.reads])
    if job.workers.is_local:
        masks.require_libraries()
        if settings.appearance.model:
            require_extra("appearance")
    with job.running():
        if sizes and settings.job.check_disk:
            job.reserve_disk(num_bytes := _vector_bytes(run, settings, sizes))
            require_room(run, 0, num_bytes)
        job.start_children(len(masks.videos), functools.partial(load_kernels, settings))
        masks.write_files()
        yield job


def _vector_bytes(run: RunFolder, settings: Settings, sizes: Sequence[tuple[int, int]]) -> float:
    """What the vectors and kernels will take, less the vectors that the last job seems to share."""
    earlier, made = run.read_settings() or settings, 0
    if all(getattr(earlier, name) == getattr(settings, name) for name in _SHAPE_VECTORS):
        made = len(run.names("vectors")) + len(run.names(MODEL_VECTORS))
    missing, parts = max(0, sum(map(sum, sizes)) - made), channels(settings)
    largest_kernel = settings.svm.max_kernel_videos**2
    pairs = sum(n * (n / 2 + m) for n, m in sizes if missing and n * (n + m) <= largest_kernel)
    return 4 * (parts[-1].stop * missing + len(parts) * pairs)
