# A head with the gateway, and two workers that each keep their substrates on a volume of their own.
# See docs/deployment.md for the tokens and the certificate that it needs.
name: reverie

x-environment: &environment
  RAY_AUTH_TOKEN: ${RAY_AUTH_TOKEN:?set it to a long random string}
  REVERIE_TOKEN: ${REVERIE_TOKEN:?set it to another long random string}

x-node: &node
  image: reverie:0.3.0
  pull_policy: never
  environment: *environment
  init: true
  restart: unless-stopped
  stop_grace_period: 60s
  read_only: true
  tmpfs: [/tmp]
  shm_size: 256m
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-worker: &worker
  <<: *node
  command: [reverie-node, worker, "head:6379"]
  mem_limit: 4g
  depends_on:
    head:
      condition: service_started

services:
  head:
    <<: *node
    build:
      context: ..
      dockerfile: deploy/Dockerfile
    command:
      - reverie-node
      - head
      - --listen=0.0.0.0:7878
      - --tls-cert=/run/secrets/tls.crt
      - --tls-key=/run/secrets/tls.key
      - --log-format=json
    ports: ["127.0.0.1:7878:7878"]
    volumes: ["head:/data"]
    secrets: [tls.crt, tls.key]
    healthcheck:
      test:
        - CMD
        - python
        - -c
        # With no proxy, whatever http_proxy says.
        - "import urllib.request as r; r.build_opener(r.ProxyHandler({})).open('http://127.0.0.1:7879/readyz', timeout=3)"
      interval: 10s
      start_period: 300s

  # Add a worker by copying one, with a new volume. Replicas of one service would share a volume.
  worker-1:
    <<: *worker
    volumes: ["worker-1:/data"]

  worker-2:
    <<: *worker
    volumes: ["worker-2:/data"]

volumes:
  head:
  worker-1:
  worker-2:

secrets:
  tls.crt:
    file: ${REVERIE_TLS_CERT:?set it to the path of the certificate}
  tls.key:
    file: ${REVERIE_TLS_KEY:?set it to the path of its key}
