# The broker may make any pod that is admitted here, so nothing else belongs in this namespace.
apiVersion: v1
kind: Namespace
metadata:
  name: fumehood
  labels:
    pod-security.kubernetes.io/enforce: restricted
---
apiVersion: v1
kind: ResourceQuota
metadata:
  name: fumehood
spec:
  hard:
    pods: "48"
    requests.memory: 32Gi
