# Two replicas of `ringfold serve` under KServe. This file is untried: it has met no cluster.
#
# It needs the image from the Dockerfile beside it, a claim `ringfold-models` that holds digits.rf, and the tokens:
#   kubectl create secret generic ringfold-tokens --from-file=tokens
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: ringfold-keys
spec:
  # Replicas share it, so its file system must have locks that work across machines.
  accessModes: [ReadWriteMany]
  resources:
    requests:
      storage: 60G
---
apiVersion: serving.kserve.io/v1beta1
kind: InferenceService
metadata:
  name: digits
  annotations:
    serving.kserve.io/deploymentMode: RawDeployment
spec:
  predictor:
    minReplicas: 2
    # Longer than --drain-timeout.
    terminationGracePeriodSeconds: 70
    securityContext:
      runAsNonRoot: true
      fsGroup: 1000
    containers:
      - name: kserve-container
        image: ringfold
        args: [/models/digits.rf, --token-file, /secrets/tokens, --keys-memory, 2GB]
        ports:
          - containerPort: 8000
        readinessProbe:
          httpGet: {path: /v2/health/ready, port: 8000}
        livenessProbe:
          httpGet: {path: /v2/health/live, port: 8000}
        resources:
          requests: {cpu: "2", memory: 4Gi}
          limits: {cpu: "2", memory: 4Gi}
        volumeMounts:
          - {name: models, mountPath: /models, readOnly: true}
          - {name: tokens, mountPath: /secrets, readOnly: true}
          - {name: keys, mountPath: /keys}
    volumes:
      - name: models
        persistentVolumeClaim: {claimName: ringfold-models}
      - name: tokens
        secret: {secretName: ringfold-tokens}
      - name: keys
        persistentVolumeClaim: {claimName: ringfold-keys}
