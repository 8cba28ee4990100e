apiVersion: v1
kind: Service
metadata:
  name: reverie
spec:
  selector:
    ray.io/cluster: reverie
    ray.io/node-type: head
  ports:
    - name: grpc
      port: 7878
---
# Ray's ports run code for whoever has its token, so only the gateway and its metrics are open to others.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: reverie
spec:
  podSelector:
    matchLabels:
      ray.io/cluster: reverie
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector:
            matchLabels:
              ray.io/cluster: reverie
    - ports:
        - port: 7878
        - port: 7879
