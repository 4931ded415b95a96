# Not part of the kustomization: a pod to start for a moment, to copy the site into its volume.
apiVersion: v1
kind: Pod
metadata:
  name: loader
spec:
  restartPolicy: Never
  terminationGracePeriodSeconds: 1
  automountServiceAccountToken: false
  securityContext:
    runAsNonRoot: true
    runAsUser: 65534
    runAsGroup: 65534
    fsGroup: 65534
    fsGroupChangePolicy: OnRootMismatch
    seccompProfile: {type: RuntimeDefault}
  containers:
    - name: loader
      image: debian:bookworm-slim
      command: [sleep, "3600"]
      workingDir: /site
      volumeMounts: [{name: site, mountPath: /site}]
      resources:
        requests: {cpu: 10m, memory: 32Mi}
      securityContext:
        allowPrivilegeEscalation: false
        readOnlyRootFilesystem: true
        capabilities: {drop: [ALL]}
  volumes:
    - {name: site, persistentVolumeClaim: {claimName: fumehood-site}}
