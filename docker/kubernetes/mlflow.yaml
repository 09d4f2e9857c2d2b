apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: mlflow}
spec:
  accessModes: [ReadWriteOnce]
  resources: {requests: {storage: 50Gi}}
---
apiVersion: v1
kind: Service
metadata: {name: mlflow}
spec:
  selector: {app: mlflow}
  ports: [{name: http, port: 5000}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: mlflow}
spec:
  strategy: {type: Recreate}  # Two pods must not open the SQLite database at once.
  selector: {matchLabels: {app: mlflow}}
  template:
    metadata:
      # KFP's pods have no Istio sidecar, so a profile's authorization policy would reject them.
      labels: {app: mlflow, sidecar.istio.io/inject: "false"}
    spec:
      serviceAccountName: mlflow
      enableServiceLinks: false  # They would set MLFLOW_PORT to a URL.
      securityContext:
        runAsNonRoot: true
        fsGroup: 65532
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      volumes:
        - {name: store, persistentVolumeClaim: {claimName: mlflow}}
      containers:
        - name: mlflow
          image: ctrflow-mlflow
          env:
            - {name: APP, valueFrom: {fieldRef: {fieldPath: "metadata.labels['app']"}}}
            - {name: NAMESPACE, valueFrom: {fieldRef: {fieldPath: metadata.namespace}}}
            - name: MLFLOW_SERVER_ALLOWED_HOSTS
              value: "$(APP):5000,$(APP).$(NAMESPACE):5000,$(APP).$(NAMESPACE).svc:5000,\
                $(APP).$(NAMESPACE).svc.cluster.local:5000,127.0.0.1:*,localhost:*"
          ports: [{containerPort: 5000}]
          readinessProbe:
            httpGet: {path: /health, port: 5000}
            timeoutSeconds: 10
          resources: {requests: {memory: 1Gi}}
          volumeMounts: [{name: store, mountPath: /mlflow}]
          securityContext: &restricted
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
        - name: cancelled-runs
          image: ctrflow-steps
          command: [python, -m, ctrflow.steps.cancelled_runs]
          env: [{name: MLFLOW_TRACKING_URI, value: "http://127.0.0.1:5000"}]
          resources: {requests: {memory: 256Mi}}
          securityContext: *restricted
