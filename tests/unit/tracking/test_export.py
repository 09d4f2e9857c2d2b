import yaml
from mlflow.models.flavor_backend_registry import get_flavor_backend

from ctrflow.testing.event_pipeline import EventPipeline, generate_browsing_log


def test_container_installs_only_the_requirements_of_the_model(tmp_path):
    pipeline = EventPipeline(generate_browsing_log(16_000)[:4000], tmp_path)
    model_directory = pipeline.train("popularity").save()
    environment = yaml.safe_load((model_directory / "python_env.yaml").read_bytes())
    python_version = environment.pop("python")
    assert environment == {"dependencies": ["-r requirements.txt"]}

    # If MLflow cannot read python_env.yaml, it falls back to an Ubuntu image.
    backend = get_flavor_backend(str(model_directory), docker_build=True, env_manager="local")
    backend.generate_dockerfile(str(model_directory), str(tmp_path / "context"))
    assert f"FROM python:{python_version}-slim" in (tmp_path / "context/Dockerfile").read_text()
