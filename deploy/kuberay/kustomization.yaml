# See docs/deployment.md for the image and the two secrets that this needs.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - cluster.yaml
  - volumes.yaml
  - network.yaml
images:
  - name: reverie
    newName: registry.example.com/reverie
    newTag: 0.3.0
