apiVersion: v1
kind: ServiceAccount
metadata:
  name: fumehood-broker
automountServiceAccountToken: false
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: fumehood-broker
rules:
  - apiGroups: [""]
    resources: [pods]
    verbs: [create, delete, get, list, watch]
  # A WebSocket is opened with GET, and newer clusters ask for `create` as well.
  - apiGroups: [""]
    resources: [pods/attach]
    verbs: [create, get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: fumehood-broker
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: fumehood-broker
subjects:
  - kind: ServiceAccount
    name: fumehood-broker
