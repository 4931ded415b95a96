apiVersion: v1
kind: Service
metadata:
  name: fumehood
spec:
  selector: {app.kubernetes.io/name: fumehood}
  ports: [{name: mcp, port: 8765}]
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: fumehood
spec:
  # A site has one broker, the only writer of its state.
  replicas: 1
  strategy: {type: Recreate}
  selector:
    matchLabels: {app.kubernetes.io/name: fumehood}
  template:
    metadata:
      labels: {app.kubernetes.io/name: fumehood}
      annotations: {kubectl.kubernetes.io/default-container: broker}
    spec:
      serviceAccountName: fumehood-broker
      # Only the broker's container gets the token, from the volume below.
      automountServiceAccountToken: false
      enableServiceLinks: false
      terminationGracePeriodSeconds: 70
      securityContext:
        runAsNonRoot: true
        runAsUser: 65534
        runAsGroup: 65534
        fsGroup: 65534
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      initContainers:
        - name: approve
          image: fumehood-service
          imagePullPolicy: IfNotPresent
          args: [policy, approve, --pin, $(POLICY_SHA256)]
          workingDir: /site
          envFrom: [{configMapRef: {name: fumehood}}]
          env: [{name: FUMEHOOD_STATE_DIR, value: /state/fumehood}]
          volumeMounts:
            - {name: site, mountPath: /site, readOnly: true}
            - {name: state, mountPath: /state}
          resources:
            requests: {cpu: 50m, memory: 128Mi}
            limits: {memory: 512Mi}
          securityContext: &confined
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
      containers:
        - name: broker
          image: fumehood-service
          imagePullPolicy: IfNotPresent
          args: [broker, run, --http-socket, /run/fumehood/http.sock]
          workingDir: /site
          envFrom: [{configMapRef: {name: fumehood}}]
          env:
            - {name: FUMEHOOD_STATE_DIR, value: /state/fumehood}
            - {name: NAMESPACE, valueFrom: {fieldRef: {fieldPath: metadata.namespace}}}
            - {name: POD, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
            - {name: FUMEHOOD_KUBERNETES_POD, value: $(NAMESPACE)/$(POD)}
          volumeMounts:
            # Writable for `fumehood drafts accept`.
            - {name: site, mountPath: /site}
            - {name: state, mountPath: /state}
            - {name: socket, mountPath: /run/fumehood}
            - {name: tmp, mountPath: /tmp}
            - name: token
              mountPath: /var/run/secrets/kubernetes.io/serviceaccount
              readOnly: true
          resources:
            requests: {cpu: 100m, memory: 256Mi}
            limits: {memory: 1Gi}
          securityContext: *confined
        - name: server
          image: fumehood-service
          imagePullPolicy: IfNotPresent
          args: [serve, --http, "0.0.0.0:8765", --broker-socket, /run/fumehood/http.sock]
          envFrom: [{configMapRef: {name: fumehood}}]
          ports: [{name: mcp, containerPort: 8765}]
          volumeMounts:
            - {name: socket, mountPath: /run/fumehood, readOnly: true}
          readinessProbe:
            httpGet: {path: /readyz, port: mcp}
            periodSeconds: 5
            timeoutSeconds: 5
          resources:
            requests: {cpu: 50m, memory: 128Mi}
            limits: {memory: 512Mi}
          securityContext: {<<: *confined, runAsUser: 65533}
      volumes:
        - {name: site, persistentVolumeClaim: {claimName: fumehood-site}}
        - {name: state, persistentVolumeClaim: {claimName: fumehood-state}}
        - {name: socket, emptyDir: {medium: Memory, sizeLimit: 1Mi}}
        - {name: tmp, emptyDir: {medium: Memory, sizeLimit: 64Mi}}
        - name: token
          projected:
            sources:
              - serviceAccountToken: {path: token}
              - configMap: {name: kube-root-ca.crt}
