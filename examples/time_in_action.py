"""Videos → tubes → the seconds that people spend in each class of action.

python examples/time_in_action.py videos detector-run run seconds.csv

Any further options, such as --runner=FlinkRunner, go to Beam.
"""

import sys

import apache_beam as beam
import pyarrow.compute as pc
from apache_beam.options.pipeline_options import PipelineOptions

from motionbeam import transforms

MIN_SCORE = 0.3


def durations(video_id, boxes):
    """The class of each confident tube, and the seconds from its first frame to its last."""
    confident = boxes.filter(pc.field("score") >= MIN_SCORE)
    tubes = confident.group_by(["tube_id", "label"]).aggregate([("time_seconds", "min_max")])
    for tube in tubes.to_pylist():
        times = tube["time_seconds_min_max"]
        yield tube["label"], times["max"] - times["min"]


def main(videos, model, run, out, *beam_args):
    with beam.Pipeline(options=PipelineOptions(beam_args)) as pipeline:
        (
            pipeline
            | transforms.ListVideos(videos)
            | transforms.DetectTubes(run, model)
            | transforms.ReadTubes()
            | beam.FlatMapTuple(durations)
            | beam.CombinePerKey(sum)
            | beam.MapTuple(lambda label, seconds: f"{label},{seconds:.2f}")
            | beam.io.WriteToText(out, shard_name_template="", header="label,seconds")
        )


if __name__ == "__main__":
    main(*sys.argv[1:])
