apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: deny-all
spec:
  podSelector: {}
  policyTypes: [Ingress, Egress]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: service
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: fumehood}
  policyTypes: [Ingress, Egress]
  ingress:
    # MCP, from namespaces that carry this label.
    - from:
        - namespaceSelector:
            matchLabels: {fumehood.client: "true"}
      ports: [{port: 8765}]
    # The canary's listener. It is open to every pod here, so that only the canary's own
    # egress rule can be what stops it.
    - from: [{podSelector: {}}]
      ports: [{port: 8766}]
  egress:
    # The API server, whose address differs between clusters. Narrow this with an ipBlock.
    - ports: [{port: 443}, {port: 6443}]
---
# Shows that the listener can be reached, so that the canary's failure to reach it means something.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: canary-control
spec:
  podSelector:
    matchLabels: {fumehood.network: control}
  policyTypes: [Egress]
  egress:
    - to:
        - podSelector:
            matchLabels: {app.kubernetes.io/name: fumehood}
      ports: [{port: 8766}]
