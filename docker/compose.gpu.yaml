# Train on the host's NVIDIA GPUs: docker compose -f compose.yaml -f compose.gpu.yaml ...
services:
  train: &gpu
    image: ctrflow-train-cuda:compose
    build: {target: train-cuda}
    shm_size: 1gb  # NCCL needs more than the default 64 MB.
    deploy:
      resources:
        reservations:
          devices: [{driver: nvidia, count: all, capabilities: [gpu]}]
  run-train: *gpu
