# One site: its server, its broker, and the namespace where its sandboxes run.
# docs/kubernetes.md says what an overlay sets.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: fumehood
resources:
  - namespace.yaml
  - rbac.yaml
  - network-policy.yaml
  - volumes.yaml
  - deployment.yaml
configMapGenerator:
  - name: fumehood
    literals:
      # The policy's SHA-256. Setting it is the owner's approval.
      - POLICY_SHA256=unset
      - FUMEHOOD_ALLOWED_HOSTS=fumehood fumehood.fumehood fumehood.fumehood.svc
