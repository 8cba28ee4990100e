# Made apart from the cluster, so that deleting the cluster keeps the substrates.
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: reverie-head
spec:
  accessModes: [ReadWriteOnce]
  resources:
    requests:
      storage: 1Gi
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: reverie-worker-1
spec:
  accessModes: [ReadWriteOnce]
  resources:
    requests:
      storage: 20Gi
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: reverie-worker-2
spec:
  accessModes: [ReadWriteOnce]
  resources:
    requests:
      storage: 20Gi
