# An MLflow server for the namespace in which pipelines run. docs/cluster.md shows how to apply it.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [mlflow.yaml, access.yaml]
