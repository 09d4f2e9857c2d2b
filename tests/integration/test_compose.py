"""The Compose files list the same steps, order and images as the compiled pipeline."""

from itertools import pairwise

import yaml

from ctrflow.config.recipe import OptionalSteps
from ctrflow.pipelines.dag import build_local_pipeline
from ctrflow.runners.spec_parser import iterate_steps, parse_pipeline
from tests.support.paths import REPOSITORY

DOCKER_DIRECTORY = REPOSITORY / "docker"
SERVICES = yaml.safe_load((DOCKER_DIRECTORY / "compose.yaml").read_text())["services"]
STEPS = list(
    iterate_steps(parse_pipeline(build_local_pipeline(steps=OptionalSteps(has_gate=True))))
)


def strip_image_tag(image):
    return image.split(":")[0]


def test_every_step_has_services_with_its_image():
    service_names = {prefix + step.name for step in STEPS for prefix in ("", "run-")}
    assert SERVICES.keys() == service_names | {"ensemble", "mlflow", "finished"}
    assert SERVICES["ensemble"]["entrypoint"][-1] == "ensemble"
    for step in STEPS:
        for service in (SERVICES[step.name], SERVICES[f"run-{step.name}"]):
            assert service["entrypoint"][-1] == step.name
            assert strip_image_tag(service["image"]) == strip_image_tag(step.image)
        assert SERVICES[step.name]["depends_on"].keys() == {"mlflow"}


def test_service_dependencies_follow_the_pipeline_order():
    service_names = [*(f"run-{step.name}" for step in STEPS), "finished"]
    condition = {"condition": "service_completed_successfully"}
    for previous_name, name in pairwise(service_names):
        assert SERVICES[name]["depends_on"] == {previous_name: condition}


def test_gpu_override_applies_only_to_training():
    services = yaml.safe_load((DOCKER_DIRECTORY / "compose.gpu.yaml").read_text())["services"]
    gpu_steps = iterate_steps(parse_pipeline(build_local_pipeline(use_gpu=True)))
    (train,) = (step for step in gpu_steps if step.name == "train")
    images = {name: strip_image_tag(service["image"]) for name, service in services.items()}
    assert images == dict.fromkeys(["train", "run-train"], strip_image_tag(train.image))
