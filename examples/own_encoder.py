"""Videos chosen by a query → trajectories → an encoder of your own → Parquet.

python examples/own_encoder.py "SELECT uri FROM 'catalogue.csv' WHERE day > 3" run vectors/part

Any further options, such as --runner=FlinkRunner, go to Beam.
"""

import sys

import apache_beam as beam
import duckdb
import numpy as np
import pyarrow as pa
from apache_beam.options.pipeline_options import PipelineOptions

from motionbeam import transforms

SCHEMA = pa.schema({"video_id": pa.string(), "directions": pa.list_(pa.float32())})


def encode(video_id, trajectories):
    """The share of a video's movement that goes in each of eight directions."""
    x, y = (trajectories.points[:, -1] - trajectories.points[:, 0]).T
    moved, _ = np.histogram(np.arctan2(y, x), 8, (-np.pi, np.pi), weights=np.hypot(x, y))
    return {"video_id": video_id, "directions": (moved / max(moved.sum(), 1)).tolist()}


def main(query, run, out, *beam_args):
    uris = [uri for (uri,) in duckdb.sql(query).fetchall()]
    with beam.Pipeline(options=PipelineOptions(beam_args)) as pipeline:
        found = pipeline | beam.Create(uris) | transforms.ExtractTrajectories(run, method="dt")
        found.errors | beam.Map(lambda error: print(f"{error.video_id}: {error.reason}"))
        (
            found.videos
            | transforms.ReadTrajectories()
            | beam.MapTuple(encode)
            | beam.io.WriteToParquet(out, SCHEMA, file_name_suffix=".parquet")
        )


if __name__ == "__main__":
    main(*sys.argv[1:])
