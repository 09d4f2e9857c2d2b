"""Start `mlflow models serve` on the loopback interface, and send requests to it."""

import json
import os
import signal
import subprocess
import sys
import time
import urllib.error
import urllib.request
from contextlib import contextmanager, suppress
from pathlib import Path

from tests.support.steps import find_free_port

STARTUP_TIMEOUT_SECONDS = 120


@contextmanager
def serve_model(model_path, working_directory, output_column="probability"):
    """Yield a function that posts a request body and returns `output_column` of the response."""
    port = find_free_port()
    url = f"http://127.0.0.1:{port}"
    command = [sys.executable, "-m", "mlflow", "models", "serve", "-m", model_path]
    options = ["--port", str(port), "--host", "127.0.0.1", "--env-manager", "local"]
    variables = {
        "PATH": os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]]),
        "MLFLOW_DISABLE_TELEMETRY": "true",
        "OMP_NUM_THREADS": "1",
    }
    server = subprocess.Popen(
        [*command, *options],
        cwd=working_directory,
        env=os.environ | variables,
        start_new_session=True,
    )

    def post_request(body):
        is_csv = isinstance(body, str)
        headers = {"Content-Type": "text/csv" if is_csv else "application/json"}
        data = (body if is_csv else json.dumps(body)).encode()
        request = urllib.request.Request(f"{url}/invocations", data, headers)
        with urllib.request.urlopen(request) as response:
            return [row[output_column] for row in json.load(response)["predictions"]]

    try:
        _wait_until_ready(server, url)
        yield post_request
    finally:
        with suppress(ProcessLookupError):
            os.killpg(server.pid, signal.SIGKILL)
        server.wait()


def _wait_until_ready(server, url):
    deadline = time.monotonic() + STARTUP_TIMEOUT_SECONDS
    while True:
        with suppress(urllib.error.URLError), urllib.request.urlopen(f"{url}/ping"):
            return
        assert server.poll() is None, f"the server exited with status {server.returncode}"
        assert time.monotonic() < deadline, "the server did not start before the timeout"
        time.sleep(0.2)
