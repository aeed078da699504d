# Google Cloud Dataflow: see docs/clusters.md. No job has been run on the service with this recipe.
#   motionbeam recognize gs://bucket/videos --out gs://bucket/run --config configs/dataflow.yaml \
#       --project=PROJECT --region=REGION --temp_location=gs://bucket/tmp \
#       --sdk_container_image=IMAGE --dry-run
beam:
  runner: DataflowRunner
  sdk_location: container
  disk_size_gb: 80  # the GPU image is large
  # One Python process on a machine, which runs as many videos at once as it has threads.
  experiments: [no_use_multiple_sdk_containers]
  # A hint on the stages that use a GPU, and on no others. The driver suits the GPU image's CUDA 12.
  gpu_accelerator: "type:nvidia-l4;count:1;install-nvidia-driver:5xx"
