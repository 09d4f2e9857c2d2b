"""Compile a recipe for a cluster, and index the resulting spec by step name."""

import yaml

from ctrflow.runners.compiler import compile_recipe, resolve_for_cluster
from ctrflow.tasks.recipe_loader import load_recipe, parse_assignment

CLUSTER_RECIPE = """
data: {path: s3://logs/train.txt.gz}
cluster:
  registry: registry.example/team/
  image_pull_secrets: [pull]
  tracking_uri: http://mlflow.mlflow:5000
  mlflow_secret: {name: mlflow, keys: [MLFLOW_TRACKING_TOKEN]}
  storage_secret: {name: storage, keys: [AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY]}
  volume: {claim: logs}
  gpu: {count: 1, node_selector: {gpu-model: l4}}
  resources:
    train: {cpu: 6, memory: 24Gi}
    preprocess: {cpu: 0.5}
  shared_memory: 2Gi
  parallelism: 3
  retries: 2
"""


def write_cluster_recipe(directory):
    path = directory / "cluster.yaml"
    path.write_text(CLUSTER_RECIPE)
    return path


def load_cluster_recipe(source, *assignments):
    return resolve_for_cluster(load_recipe(str(source), map(parse_assignment, assignments)))


class CompiledPipeline:
    def __init__(self, recipe, directory):
        path = directory / "pipeline.yaml"
        compile_recipe(recipe, path)
        self.text = path.read_text()
        self.spec, platform_spec = yaml.safe_load_all(self.text)
        executors = _index_executors(self.spec)
        self.containers = {name: executor["container"] for name, executor in executors.items()}
        self.pods = _index_executors(platform_spec["platforms"]["kubernetes"])
        components = [self.spec["root"], *self.spec["components"].values()]
        dags = [component["dag"] for component in components if "dag" in component]
        self.tasks = {name: task for dag in dags for name, task in dag["tasks"].items()}

    def get_pod_settings(self, setting):
        """Return the value of `setting` for each pod that has it."""
        return {name: pod[setting] for name, pod in self.pods.items() if setting in pod}

    def get_uncached_variables(self, step_name):
        """Return the variables that the downward API sets from the pod's annotations."""
        pod = self.pods[step_name]
        annotations = pod.get("podMetadata", {}).get("annotations", {})
        values = {f"metadata.annotations['{key}']": value for key, value in annotations.items()}
        entries = pod.get("fieldPathAsEnv", [])
        return {e["name"]: values[e["fieldPath"]] for e in entries if e["fieldPath"] in values}


def _index_executors(spec):
    executors = spec["deploymentSpec"]["executors"]
    return {label.removeprefix("exec-"): executor for label, executor in executors.items()}
