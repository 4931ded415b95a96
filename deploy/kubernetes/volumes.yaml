# policy.toml and the site. Sandboxes on every node mount parts of it.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: fumehood-site
spec:
  accessModes: [ReadWriteMany]
  resources:
    requests: {storage: 5Gi}
---
# The audit log, drafts, tokens and previews. SQLite needs a disk, not a network file system.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: fumehood-state
spec:
  accessModes: [ReadWriteOnce]
  resources:
    requests: {storage: 5Gi}
