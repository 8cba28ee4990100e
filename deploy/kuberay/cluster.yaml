# KubeRay's own start command and probes need Ray's dashboard, which probes cloud metadata addresses.
# So each pod brings its own, and the annotation tells KubeRay to keep the command.
apiVersion: ray.io/v1
kind: RayCluster
metadata:
  name: reverie
  annotations:
    ray.io/overwrite-container-cmd: "true"
spec:
  rayVersion: "2.61.0"
  headGroupSpec:
    rayStartParams: {}
    template:
      spec:
        automountServiceAccountToken: false
        enableServiceLinks: false
        terminationGracePeriodSeconds: 60
        securityContext: &pod-security
          runAsNonRoot: true
          fsGroup: 10001
          # Otherwise each mount would make the owner-only files readable by the group.
          fsGroupChangePolicy: OnRootMismatch
          seccompProfile:
            type: RuntimeDefault
        containers:
          - name: head
            image: reverie
            command:
              - reverie-node
              - head
              - --listen=0.0.0.0:7878
              - --metrics=0.0.0.0:7879
              - --tls-cert=/tls/tls.crt
              - --tls-key=/tls/tls.key
              - --log-format=json
            env: &tokens
              - name: RAY_AUTH_TOKEN
                valueFrom:
                  secretKeyRef: {name: reverie-tokens, key: ray}
              - name: REVERIE_TOKEN
                valueFrom:
                  secretKeyRef: {name: reverie-tokens, key: reverie}
            ports:
              - {name: gcs-server, containerPort: 6379}
              - {name: grpc, containerPort: 7878}
              - {name: metrics, containerPort: 7879}
            startupProbe:
              httpGet: {path: /livez, port: metrics}
              failureThreshold: 30
            livenessProbe:
              httpGet: {path: /livez, port: metrics}
              timeoutSeconds: 5
            readinessProbe:
              httpGet: {path: /readyz, port: metrics}
              timeoutSeconds: 5
            resources:
              requests: {cpu: "1", memory: 2Gi}
              limits: {memory: 2Gi}
            securityContext: &container-security
              allowPrivilegeEscalation: false
              readOnlyRootFilesystem: true
              capabilities:
                drop: [ALL]
            volumeMounts:
              - {name: data, mountPath: /data}
              - {name: tmp, mountPath: /tmp}
              - {name: tls, mountPath: /tls, readOnly: true}
        volumes:
          - {name: data, persistentVolumeClaim: {claimName: reverie-head}}
          - {name: tmp, emptyDir: {}}
          - {name: tls, secret: {secretName: reverie-tls, defaultMode: 0440}}

  # A group has one pod, because its pods would share one volume. Add a worker by adding a group and a claim.
  workerGroupSpecs:
    - groupName: worker-1
      replicas: 1
      minReplicas: 1
      maxReplicas: 1
      rayStartParams: {}
      template:
        spec:
          automountServiceAccountToken: false
          enableServiceLinks: false
          securityContext: *pod-security
          containers: &worker
            - name: worker
              image: reverie
              command: [reverie-node, worker, "reverie-head-svc:6379", --node-manager-port=6380]
              env: *tokens
              startupProbe:
                tcpSocket: {port: 6380}
                failureThreshold: 30
              livenessProbe:
                tcpSocket: {port: 6380}
              readinessProbe:
                tcpSocket: {port: 6380}
              resources:
                requests: {cpu: "2", memory: 4Gi}
                limits: {memory: 4Gi}
              securityContext: *container-security
              volumeMounts:
                - {name: data, mountPath: /data}
                - {name: tmp, mountPath: /tmp}
          volumes:
            - {name: data, persistentVolumeClaim: {claimName: reverie-worker-1}}
            - {name: tmp, emptyDir: {}}
    - groupName: worker-2
      replicas: 1
      minReplicas: 1
      maxReplicas: 1
      rayStartParams: {}
      template:
        spec:
          automountServiceAccountToken: false
          enableServiceLinks: false
          securityContext: *pod-security
          containers: *worker
          volumes:
            - {name: data, persistentVolumeClaim: {claimName: reverie-worker-2}}
            - {name: tmp, emptyDir: {}}
