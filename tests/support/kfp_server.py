"""A fake Kubeflow Pipelines API, which validates requests with KFP's generated models."""

import json
from http.server import BaseHTTPRequestHandler
from urllib.parse import parse_qs, urlsplit

import kfp_server_api as api
from google.protobuf.json_format import ParseDict
from kfp.kubernetes.kubernetes_executor_config_pb2 import KubernetesExecutorConfig
from kfp.pipeline_spec.pipeline_spec_pb2 import PipelineDeploymentConfig, PipelineSpec, PlatformSpec

TOKEN = "s3cr3t-token"
COOKIE = "oauth2_proxy_kubeflow=s3cr3t"
RUN_ID = "run-1"
API_PREFIX = "/pipeline/apis/v2beta1/"


def parse_api_model(model_class, body):
    """Build a `model_class` from JSON. An unknown field raises KeyError."""
    attribute_names = {json_key: name for name, json_key in model_class.attribute_map.items()}
    return model_class(**{attribute_names[key]: value for key, value in body.items()})


def validate_run(model_class, body):
    run = parse_api_model(model_class, body)
    config = parse_api_model(api.V2beta1RuntimeConfig, run.runtime_config)
    spec = ParseDict(run.pipeline_spec["pipeline_spec"], PipelineSpec())
    deployment = run.pipeline_spec["pipeline_spec"]["deploymentSpec"]
    executors = ParseDict(deployment, PipelineDeploymentConfig()).executors
    platform = run.pipeline_spec["platform_spec"]
    ParseDict(platform, PlatformSpec())
    for label, pod in platform["platforms"]["kubernetes"]["deploymentSpec"]["executors"].items():
        ParseDict(pod, KubernetesExecutorConfig())
        assert label in executors
    assert set(config.parameters) == set(spec.root.input_definitions.parameters)
    assert all(isinstance(value, str) for value in config.parameters.values())
    return run


class KfpHandler(BaseHTTPRequestHandler):
    """Requires `experiments`, `runs`, `states`, `version` and `workflow` on its server.

    Each poll of the run consumes one element of `states`: a run state, or an HTTP error status.
    """

    def do_GET(self):
        self.handle_request(None)

    def do_POST(self):
        self.handle_request(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))

    def handle_request(self, body):
        if self.headers["Authorization"] != f"Bearer {TOKEN}" and self.headers["Cookie"] != COOKIE:
            status, response = 401, {"message": "unauthenticated"}
        else:
            try:
                status, response = self.route_request(urlsplit(self.path), body)
            except Exception as error:
                status, response = 400, {"message": repr(error)}
        self.send_response(status)
        self.end_headers()
        self.wfile.write(json.dumps(api.ApiClient().sanitize_for_serialization(response)).encode())

    def route_request(self, url, body):
        server, path = self.server, url.path.removeprefix(API_PREFIX)
        if path == "healthz":
            return 200, {"multi_user": True, "tag_name": server.version}
        if path == "experiments" and body is None:
            if not parse_qs(url.query).get("namespace"):
                return 400, {"message": "namespace cannot be empty in multi-user mode"}
            return 200, api.V2beta1ListExperimentsResponse(experiments=server.experiments)
        if path == "experiments":
            experiment = parse_api_model(api.V2beta1Experiment, body | {"experiment_id": "e1"})
            server.experiments.append(experiment)
            return 200, experiment
        if path == "runs":
            server.runs.append(validate_run(api.V2beta1Run, body))
            return 200, api.V2beta1Run(run_id=RUN_ID, state="PENDING")
        if path == "recurringruns":
            server.runs.append(validate_run(api.V2beta1RecurringRun, body))
            return 200, api.V2beta1RecurringRun(recurring_run_id=RUN_ID)
        if path == f"/pipeline/apis/v1beta1/runs/{RUN_ID}":
            runtime = {"workflow_manifest": json.dumps(server.workflow)}
            return (200, {"pipeline_runtime": runtime}) if server.workflow else (404, {})
        assert path == f"runs/{RUN_ID}"
        state = server.states.pop(0)
        if isinstance(state, int):
            return state, {"message": "try again"}
        return 200, api.V2beta1Run(run_id=RUN_ID, state=state)

    def log_message(self, *arguments):
        pass
