"""The embedding stage on one CPU core, from files to Parquet, beside the network alone."""

import tempfile
from argparse import Namespace
from collections.abc import Iterator

from benchmarks.measure import measure_call
from benchmarks.scenes import Scene
from benchmarks.table import Row
from motionbeam.datasets.inspection import inspect_file, with_inspection
from motionbeam.datasets.listing import list_videos
from motionbeam.schemas.settings import resolve_settings
from motionbeam.steps.embedding import Network, embed_shard, load_embedder, plan_embedding
from motionbeam.store.run_folder import RunFolder
from motionbeam.video.decoding import VideoReader


def rows(options: Namespace) -> Iterator[Row]:
    settings = resolve_settings({"appearance": {"device": "cpu"}}, appearance=True)
    network = Network.find(settings.appearance)
    embedder = load_embedder(network, settings.appearance)
    source = options.videos or Scene(320, 240, 500, True).write(options.folder / "looks.mp4")
    inputs = [list_videos(str(source))[:: options.every]]
    for videos in inputs + [list_videos(str(clip)) for clip in options.clip]:
        with VideoReader(videos[0].uri) as reader:
            moment = embedder.prepare([next(reader.frames())] * network.num_frames)
            size = f"{reader.info.width}×{reader.info.height}"
        staged, alone, count = [], 0.0, 0
        with tempfile.TemporaryDirectory() as run:
            for video in videos:  # in turns, so that a change in the machine's load affects both
                inspected = with_inspection(video, inspect_file(video.uri))
                tasks = plan_embedding(inspected, network, RunFolder(run), settings).tasks
                moments = [moment] * sum(len(task.moments) for task in tasks)
                shard = embed_shard(tasks, network, settings.appearance)
                staged.append(measure_call(lambda shard=shard: list(shard))[0])
                each = (embedder.run([one]) for one in moments)
                alone += measure_call(lambda each=each: list(each))[0].cpu_seconds
                count += len(moments) * network.num_frames
        yield Row(
            "Embedding",
            f"{count} frames of {size}",
            sum(cost.cpu_seconds for cost in staged),
            max(cost.peak_megabytes for cost in staged),
            floor_seconds=alone,
            remark=f"the floor is the network alone, {alone:.3g} s",
        )
