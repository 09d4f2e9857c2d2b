# `docker compose up --build` runs the pipeline; `docker compose run --rm STEP` runs one step.
# docs/compose.md lists the variables.
name: ctrflow

x-build: &build
  context: ..
  dockerfile: docker/Dockerfile
  args: [BASE_IMAGE]

x-step: &step
  image: ctrflow-steps:compose
  pull_policy: never
  init: true
  working_dir: /work
  # Start as root; the entrypoint switches to the owner of the mounted directory.
  user: "0"
  environment:
    CTRFLOW_OUT: ${OUT:-runs/compose}
    MLFLOW_TRACKING_URI: http://mlflow:5000
    AWS_ACCESS_KEY_ID:
    AWS_SECRET_ACCESS_KEY:
    AWS_SESSION_TOKEN:
    AWS_REGION:
    AWS_ENDPOINT_URL:
    OPENBLAS_CORETYPE:
    OPENBLAS_L2_SIZE:
  volumes:
    - {type: bind, source: "${FOLDER:-..}", target: /work}
    - {type: bind, source: "${DATA:-/dev/null}", target: "${DATA:-/no-data}", read_only: true}

x-as-owner: &as-owner >-
  exec setpriv --reuid "$$(stat -c %u .)" --regid "$$(stat -c %g .)" --clear-groups
  ctrflow step "$$0" "$$@"

x-standalone: &standalone
  <<: *step
  profiles: [step]
  build: {<<: *build, target: steps}
  depends_on: {mlflow: {condition: service_healthy}}

x-completed: &completed {condition: service_completed_successfully}

services:
  mlflow:
    image: ctrflow-mlflow:compose
    pull_policy: never
    build: {<<: *build, target: mlflow}
    attach: false
    restart: unless-stopped
    environment:
      MLFLOW_SERVER_ALLOWED_HOSTS: mlflow:5000,127.0.0.1:*,localhost:*
    ports: ["127.0.0.1:${MLFLOW_PORT:-5000}:5000"]
    volumes: [mlflow:/mlflow]

  # Standalone steps, which depend only on MLflow.
  plan:
    <<: *standalone
    entrypoint: [sh, -c, *as-owner, plan]
    command: &recipe >-
      "${RECIPE:-demo}" ${DATA:+--data} ${DATA:+"}${DATA:-}${DATA:+"} ${OPTIONS:-}
  sample: {<<: *standalone, entrypoint: [sh, -c, *as-owner, sample]}
  split: {<<: *standalone, entrypoint: [sh, -c, *as-owner, split]}
  preprocess: {<<: *standalone, entrypoint: [sh, -c, *as-owner, preprocess]}
  train:
    <<: *standalone
    entrypoint: [sh, -c, *as-owner, train]
    image: ctrflow-train-cpu:compose
    build: {<<: *build, target: train-cpu}
  evaluate: {<<: *standalone, entrypoint: [sh, -c, *as-owner, evaluate]}
  ensemble: {<<: *standalone, entrypoint: [sh, -c, *as-owner, ensemble]}
  report: {<<: *standalone, entrypoint: [sh, -c, *as-owner, report]}
  # It includes the refit step and the registry's gate, which need PyTorch.
  publish:
    <<: *standalone
    entrypoint: [sh, -c, *as-owner, publish]
    image: ctrflow-train-cpu:compose
    build: {<<: *build, target: train-cpu}

  # The same steps, chained in the pipeline's order; test_compose.py verifies the order.
  # run-report includes the ensemble step, if the recipe has one.
  run-plan:
    <<: *step
    build: {<<: *build, target: steps}
    entrypoint: [sh, -c, *as-owner, plan]
    command: *recipe
    depends_on: {mlflow: {condition: service_healthy}}
  run-sample:
    <<: *step
    entrypoint: [sh, -c, *as-owner, sample]
    depends_on: {run-plan: *completed}
  run-split:
    <<: *step
    entrypoint: [sh, -c, *as-owner, split]
    depends_on: {run-sample: *completed}
  run-preprocess:
    <<: *step
    entrypoint: [sh, -c, *as-owner, preprocess]
    depends_on: {run-split: *completed}
  run-train:
    <<: *step
    image: ctrflow-train-cpu:compose
    build: {<<: *build, target: train-cpu}
    entrypoint: [sh, -c, *as-owner, train]
    depends_on: {run-preprocess: *completed}
  run-evaluate:
    <<: *step
    entrypoint: [sh, -c, *as-owner, evaluate]
    depends_on: {run-train: *completed}
  run-report:
    <<: *step
    entrypoint: [sh, -c, *as-owner, report]
    depends_on: {run-evaluate: *completed}
  run-publish:
    <<: *step
    image: ctrflow-train-cpu:compose
    entrypoint: [sh, -c, *as-owner, publish]
    depends_on: {run-report: *completed}
  # `up` reports a container's failure only if another service depends on it.
  finished:
    <<: *step
    entrypoint: [echo, "MLflow is at http://127.0.0.1:${MLFLOW_PORT:-5000}"]
    depends_on: {run-publish: *completed}

volumes:
  mlflow:
