# Targets: steps (no PyTorch), train-cpu, train-cuda and mlflow. The context is the repository.
ARG BASE_IMAGE=python:3.15-slim

FROM ${BASE_IMAGE} AS base
# A pod's UID may have no passwd entry, so set the user name and home directory for libraries.
ENV PATH=/opt/venv/bin:$PATH HOME=/tmp USER=ctrflow PYTHONUNBUFFERED=1 \
    PIP_NO_CACHE_DIR=1 PIP_DISABLE_PIP_VERSION_CHECK=1 MLFLOW_DISABLE_TELEMETRY=true
RUN python -m venv /opt/venv
COPY constraints.txt /opt/constraints.txt

FROM base AS package
COPY . /source
RUN pip install --constraint /opt/constraints.txt hatchling \
    && pip install --no-deps --no-build-isolation --prefix /package /source

# ctrflow's dependencies without PyTorch and ONNX, and with mlflow-skinny and alembic instead of mlflow.
FROM base AS requirements
COPY pyproject.toml /opt/
RUN python -c "import tomllib; project = tomllib.load(open('/opt/pyproject.toml', 'rb'))['project']; \
print(*project['dependencies'], *project['optional-dependencies']['s3-artifacts'], sep='\n')" \
    | sed -e '/^torch/d' -e '/^onnx/d' -e 's/^mlflow/alembic\nmlflow-skinny/' > /opt/requirements.txt

FROM base AS libraries
COPY --from=requirements /opt/requirements.txt /opt/
RUN pip install --constraint /opt/constraints.txt --requirement /opt/requirements.txt

FROM libraries AS steps
COPY --from=package /package /opt/venv
USER 65532:65532

FROM libraries AS train-cpu
ARG TORCH_CPU_INDEX=https://download.pytorch.org/whl/cpu
RUN pip install --constraint /opt/constraints.txt --no-deps --index-url "$TORCH_CPU_INDEX" torch \
    && pip install --constraint /opt/constraints.txt torch
COPY --from=package /package /opt/venv
USER 65532:65532

# PyTorch's default Linux build includes the CUDA libraries; the host provides the driver.
FROM libraries AS train-cuda
RUN pip install --constraint /opt/constraints.txt torch
ENV NVIDIA_DRIVER_CAPABILITIES=compute,utility LD_LIBRARY_PATH=/usr/local/nvidia/lib64
COPY --from=package /package /opt/venv
USER 65532:65532

FROM base AS mlflow
RUN pip install --constraint /opt/constraints.txt mlflow && install -d -m 1777 /mlflow
ENV MLFLOW_BACKEND_STORE_URI=sqlite:////mlflow/mlflow.db \
    MLFLOW_ARTIFACTS_DESTINATION=/mlflow/artifacts \
    MLFLOW_SERVER_ENABLE_JOB_EXECUTION=false \
    MLFLOW_WORKERS=2
USER 65532:65532
WORKDIR /mlflow
EXPOSE 5000
HEALTHCHECK --interval=3s --start-period=90s \
    CMD ["python", "-c", "import urllib.request as r; r.urlopen('http://127.0.0.1:5000/health')"]
# Listen on all of the container's interfaces; the published port controls who can connect.
CMD ["mlflow", "server", "--host", "0.0.0.0", "--port", "5000"]
