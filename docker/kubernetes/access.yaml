# The server has no authentication, so only pods of its namespace may connect.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: mlflow}
spec:
  podSelector: {matchLabels: {app: mlflow}}
  ingress: [{from: [{podSelector: {}}]}]
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: mlflow}
---
# The container cancelled-runs checks which pipeline runs are still active.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: mlflow}
rules:
  - {apiGroups: [argoproj.io], resources: [workflows], verbs: [list]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: mlflow}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: mlflow}
subjects: [{kind: ServiceAccount, name: mlflow}]
