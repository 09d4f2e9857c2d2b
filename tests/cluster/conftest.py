"""Create the session's MLflow server and storage secret, and delete them afterwards."""

import os
import re
import subprocess
import threading
import uuid

import pytest
import yaml

from ctrflow.code_hash import get_image_tag
from ctrflow.data.io.remote import resolve_filesystem
from tests.support.cluster import TIMEOUT_SECONDS, Cluster, get_namespace, run_kubectl
from tests.support.paths import REPOSITORY

REQUIRED_VARIABLES = ("KFP_HOST", "REGISTRY", "BUCKET")
SECRET_KEYS = ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN")
SECRET_KEYS += ("AWS_REGION", "AWS_ENDPOINT_URL")


def write_overlay(directory, name, secret):
    """Rename the objects of docker/kubernetes, so that the test replaces no existing server."""
    overlay = {
        "namespace": get_namespace(),
        "resources": [os.path.relpath(REPOSITORY / "docker/kubernetes", directory)],
        "nameSuffix": name.removeprefix("mlflow"),
        "labels": [{"pairs": {"app": name}, "includeSelectors": True}],
        "images": [
            {
                "name": image,
                "newName": f"{os.environ['REGISTRY']}/{image}",
                "newTag": get_image_tag(),
            }
            for image in ("ctrflow-mlflow", "ctrflow-steps")
        ],
        "secretGenerator": [
            {"name": "mlflow", "literals": [f"{key}={value}" for key, value in secret.items()]}
        ],
        "generatorOptions": {"disableNameSuffixHash": True},
    }
    (directory / "kustomization.yaml").write_text(yaml.safe_dump(overlay))


@pytest.fixture(scope="session")
def cluster(tmp_path_factory):
    if missing_names := [name for name in REQUIRED_VARIABLES if not os.environ.get(name)]:
        pytest.exit(f"set {', '.join(missing_names)}; see docs/cluster.md", returncode=2)
    name, directory = f"mlflow-test-{uuid.uuid4().hex[:8]}", tmp_path_factory.mktemp("overlay")
    secret = {key: os.environ[key] for key in SECRET_KEYS if key in os.environ}
    write_overlay(directory, name, secret)
    manifests = run_kubectl("kustomize", directory)
    (directory / "kustomization.yaml").unlink()
    try:
        run_kubectl("apply", "--filename", "-", stdin=manifests)
        run_kubectl("rollout", "status", f"deployment/{name}", f"--timeout={TIMEOUT_SECONDS}s")
        command = ["kubectl", "-n", get_namespace(), "port-forward", f"service/{name}", ":5000"]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as port_forward:
            address = re.search(r"127\.0\.0\.1:\d+", port_forward.stdout.readline())[0]
            threading.Thread(target=port_forward.stdout.read, daemon=True).start()
            cluster = Cluster(name, f"http://{address}", list(secret))
            yield cluster
            port_forward.terminate()
        filesystem, path = resolve_filesystem(cluster.bucket_url)
        filesystem.delete_dir_contents(path, missing_dir_ok=True)
    finally:
        run_kubectl("delete", "--ignore-not-found", "--filename", "-", stdin=manifests)
