"""Reading data over HTTP and from S3."""

import gzip
import json
import shutil
import subprocess
import time
from functools import partial
from http.server import SimpleHTTPRequestHandler

import pyarrow.fs
import pytest
import torch

from ctrflow.artifacts.manifest import read_manifest
from ctrflow.config.data import DataConfig
from ctrflow.data.fingerprint import compute_fingerprint
from ctrflow.data.io.locations import Location
from ctrflow.data.io.remote import download_file
from ctrflow.data.sampling import fingerprint_click_log
from ctrflow.errors import InputError
from ctrflow.training.checkpoint import Checkpoint
from tests.support.commands import run_ctrflow
from tests.support.steps import assert_same_results, find_free_port, run_sample_step, serve_http

SECRET = "not-a-real-secret"


@pytest.fixture
def server_url(tmp_path):
    with serve_http(partial(SimpleHTTPRequestHandler, directory=tmp_path)) as server:
        yield server.url


def test_url_and_local_file_give_the_same_sample(server_url, log, tmp_path):
    (tmp_path / "log.tsv.gz").write_bytes(gzip.compress(log.read_bytes()))
    run_sample_step(f"{server_url}/log.tsv.gz", tmp_path / "remote", rows=500)
    run_sample_step(log, tmp_path / "local", rows=500)
    assert read_manifest(tmp_path / "remote") == read_manifest(tmp_path / "local")


def test_changed_content_of_the_same_size_changes_the_fingerprint(server_url, tmp_path):
    fingerprints = set()
    for content in ("one", "two"):
        (tmp_path / "log").write_text(content)
        fingerprints.add(fingerprint_click_log(DataConfig(path=f"{server_url}/log")).fingerprint)
    assert len(fingerprints) == 2


def test_errors_name_the_url(server_url, log, tmp_path):
    (tmp_path / "ragged").write_text(log.read_text() + "1\t2\n")
    with pytest.raises(InputError, match=f"^{server_url}/ragged, line 3001"):
        run_sample_step(f"{server_url}/ragged", tmp_path / "out")
    with pytest.raises(InputError, match=f"^{server_url}/absent: cannot be read: HTTP Error 404"):
        run_sample_step(f"{server_url}/absent", tmp_path / "out")


def test_body_shorter_than_content_length_is_rejected(log, tmp_path):
    content = log.read_bytes()

    class TruncatingHandler(SimpleHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.send_header("Content-Length", str(len(content)))
            self.end_headers()
            self.wfile.write(content[: content.index(b"\n", len(content) // 2) + 1])

    with serve_http(TruncatingHandler) as server:
        for read in (
            lambda url: compute_fingerprint([url]),
            lambda url: download_file(url, tmp_path),
        ):
            with pytest.raises(InputError, match="shorter than its Content-Length"):
                read(f"{server.url}/log.tsv")


def test_side_table_can_be_a_url(server_url, tmp_path):
    (tmp_path / "log.csv").write_text("label,site\n1,a\n")
    (tmp_path / "sites.csv").write_text("site,country\na,DE\n")
    for path, side in [
        (tmp_path / "log.csv", f"{server_url}/sites.csv"),
        (f"{server_url}/log.csv", "sites.csv"),
    ]:
        with Location(str(path), side_tables=[side]).open_files() as files:
            assert [file.read_text()[:5] for file in files.source_files] == ["label", "site,"]


@pytest.fixture
def s3(tmp_path, monkeypatch):
    """SeaweedFS on loopback with a bucket `logs`, as a file system and in the environment."""
    assert shutil.which("weed"), "put SeaweedFS's `weed` on PATH"
    keys = {"accessKey": "tester", "secretKey": SECRET}
    identity = {
        "name": "tester",
        "credentials": [keys],
        "actions": ["Admin", "Read", "Write", "List"],
    }
    (tmp_path / "s3.json").write_text(json.dumps({"identities": [identity]}))
    (tmp_path / "weed").mkdir()
    ports = {
        f"{component}.{port_type}": find_free_port()
        for component in ("master", "volume", "filer", "s3")
        for port_type in ("port", "port.grpc")
    }
    command = [
        "weed",
        "server",
        "-s3",
        "-dir=weed",
        "-s3.config=s3.json",
        "-ip=127.0.0.1",
        "-ip.bind=127.0.0.1",
    ]
    command += ["-master.telemetry=false", "-master.volumeSizeLimitMB=64", "-s3.port.iceberg=0"]
    command += [f"-{name}={port}" for name, port in ports.items()]
    environment = {
        "AWS_ENDPOINT_URL": f"http://127.0.0.1:{ports['s3.port']}",
        "AWS_ACCESS_KEY_ID": "tester",
        "AWS_SECRET_ACCESS_KEY": SECRET,
        "AWS_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
    }
    for name, value in environment.items():
        monkeypatch.setenv(name, value)
    with subprocess.Popen(command, cwd=tmp_path) as server:
        try:
            filesystem = pyarrow.fs.S3FileSystem(
                endpoint_override=environment["AWS_ENDPOINT_URL"], allow_bucket_creation=True
            )
            for attempts_left in reversed(range(60)):
                try:
                    filesystem.create_dir("logs")
                    filesystem.open_output_stream("logs/ready").close()
                    break
                except OSError:
                    if not attempts_left or server.poll() is not None:
                        raise
                    time.sleep(1)
            yield filesystem
        finally:
            server.kill()


@pytest.mark.s3
def test_pipeline_reads_from_s3(s3, log, tmp_path):
    def upload_log(content):
        with s3.open_output_stream("logs/day 1/log.tsv.gz") as stream:  # Gzipped, by its name.
            stream.write(content)

    def run_pipeline(data, output_name, *extra_options, **variables):
        options = [
            "--data",
            data,
            "--out",
            output_name,
            "--models",
            "fm",
            "--dims",
            "4",
            *extra_options,
        ]
        return run_ctrflow(
            tmp_path, "run", "criteo", *options, **{"CTRFLOW_HOME": "home"} | variables
        )

    url = "s3://logs/day 1/log.tsv.gz"
    upload_log(log.read_bytes())
    first = run_pipeline(url, "remote")
    assert first.returncode == 0, first.stderr
    assert run_pipeline(log, "local", CTRFLOW_HOME="other").returncode == 0
    assert_same_results(tmp_path / "remote", tmp_path / "local")
    assert run_pipeline(url, "again").stdout.count("cached") == 5

    lines = log.read_bytes().splitlines(keepends=True)
    for day in range(3):
        with s3.open_output_stream(f"logs/days/day_{9 + day}") as stream:
            stream.write(b"".join(lines[1000 * day : 1000 * (day + 1)]))
    assert (
        run_pipeline(
            "s3://logs/days/", "days", "--set", "data.shards=2", CTRFLOW_HOME="third"
        ).returncode
        == 0
    )
    assert_same_results(tmp_path / "days", tmp_path / "local")

    upload_log(b"".join(reversed(log.read_bytes().splitlines(keepends=True))))
    changed = run_pipeline(url, "changed")
    assert (changed.returncode, changed.stdout.count("cached")) == (0, 0)

    for failed in (
        run_pipeline(url, "denied", AWS_SECRET_ACCESS_KEY="wrong"),
        run_pipeline("s3://logs/absent", "absent"),
    ):
        assert (failed.returncode, len(failed.stderr.splitlines())) == (1, 1)
        assert "s3://logs/" in failed.stderr
    written = [path for name in ("home", "remote") for path in (tmp_path / name).rglob("*")]
    assert not any(SECRET.encode() in path.read_bytes() for path in written if path.is_file())


@pytest.mark.s3
def test_checkpoint_round_trips_through_a_bucket(s3):
    checkpoint = Checkpoint("s3://logs/check points/step")
    assert checkpoint.load() is None
    for steps in (1, 2):
        checkpoint.save({"weights": torch.full((3,), steps)}, {"steps": steps})
    tensors, metadata = checkpoint.load()
    assert (tensors["weights"].tolist(), metadata) == ([2, 2, 2], {"steps": 2})
    checkpoint.remove_all()
    assert checkpoint.load() is None
