"""Refuse, before the work starts, what will not fit on the local disk."""

import shutil

from motionbeam.schemas.errors import UsageError
from motionbeam.store import files
from motionbeam.store.run_folder import RunFolder


def require_room(run: RunFolder, trajectory_bytes: float, vector_bytes: float) -> None:
    if not files.is_local(run.url):
        return
    if trajectory_bytes + vector_bytes <= (free := shutil.disk_usage(run.url).free):
        return
    needs, fixes = [], ["give an --out with more room"]
    if trajectory_bytes:
        needs.append(f"{trajectory_bytes / 1e9:.3g} GB for trajectories")
        fixes.append(
            "recognise without storing trajectories (--set storage.keep_trajectories=false)"
        )
    if vector_bytes:
        needs.append(f"{vector_bytes / 1e9:.3g} GB for vectors and kernels")
    if vector_bytes > free:
        fixes.append("use fewer splits or a smaller encoding")
    raise UsageError(
        f"this job needs about {' and '.join(needs)}, but the disk of {run} has "
        f"{free / 1e9:.3g} GB free; {', or '.join(fixes)}. If the videos have little motion, "
        "--set job.check_disk=false goes ahead"
    )
