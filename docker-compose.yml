# The clustered set-up on one machine. See docs/deployment.md.
#   docker/make-env && docker compose up --detach --wait
name: spikepod

x-settings: &settings
  SPIKEPOD_DATABASE_URL: postgresql://spikepod:${POSTGRES_PASSWORD:?run docker/make-env}@database:5432/spikepod
  SPIKEPOD_BROKER_URL: redis://:${REDIS_PASSWORD:?run docker/make-env}@broker:6379/0
  SPIKEPOD_STORAGE_URL: s3://spikepod
  SPIKEPOD_CACHE_SIZE: ${SPIKEPOD_CACHE_SIZE:-}
  AWS_ENDPOINT_URL: http://storage:8333
  AWS_ACCESS_KEY_ID: spikepod
  AWS_SECRET_ACCESS_KEY: ${S3_SECRET_KEY:?run docker/make-env}

x-service: &service
  restart: unless-stopped
  security_opt: [no-new-privileges:true]
  cap_drop: [ALL]

x-checked: &checked
  interval: 10s
  timeout: 20s
  retries: 6
  start_period: 60s

x-worker: &worker
  <<: *service
  init: true
  user: "10001"
  environment:
    <<: *settings
    # Replicas listen on Compose's own network. None of their ports is published.
    SPIKEPOD_REPLICA_ADDRESS: ${REPLICAS:+eth0}
  stop_grace_period: 90s  # a job has 60 s to save its checkpoint
  depends_on:
    api: {condition: service_healthy}  # which has then migrated the database
  healthcheck:
    <<: *checked
    start_period: 30m  # the most that the check of its device may take
    # After that check, a worker touches this file at each heartbeat that reaches the database.
    test: [CMD-SHELL, 'find "$$SPIKEPOD_HOME/partitions" -name heartbeat -mmin -1 | grep -q .']

services:
  api:
    <<: *service
    build: {context: ., dockerfile: docker/Dockerfile}
    command: [spikepod, serve, --no-worker, --host, 0.0.0.0, --port, "8470"]
    init: true
    user: "10001"
    environment:
      <<: *settings
      SPIKEPOD_ADMIN_TOKEN: ${SPIKEPOD_ADMIN_TOKEN:?run docker/make-env}
      SPIKEPOD_STORAGE_QUOTA: ${SPIKEPOD_STORAGE_QUOTA:-}
      SPIKEPOD_QUEUE_QUOTA: ${SPIKEPOD_QUEUE_QUOTA:-}
    ports: ["${API_ADDRESS:-127.0.0.1}:8470:8470"]
    volumes: [api:/var/lib/spikepod]
    depends_on:
      database: {condition: service_healthy}
      broker: {condition: service_healthy}
      storage: {condition: service_healthy}
    healthcheck:
      <<: *checked
      test: [CMD, python, -c, "import httpx; httpx.get('http://127.0.0.1:8470/readyz', timeout=15, trust_env=False).raise_for_status()"]

  # WORKER_SPLIT=auto docker compose up --detach, for a partition on each core
  worker:
    <<: *worker
    build: {context: ., dockerfile: docker/Dockerfile, args: {EXTRAS: "postgres${REPLICAS:+,replicas}"}}
    command: [spikepod, worker, --backend, cpu, --split, "${WORKER_SPLIT:-1}"]

  worker-gpu:
    <<: *worker
    profiles: [gpu]
    build: {context: ., dockerfile: docker/Dockerfile, args: {EXTRAS: "postgres,cuda${REPLICAS:+,replicas}"}}
    command: [spikepod, worker, --backend, cuda]
    deploy:
      resources:
        reservations:
          devices: [{driver: nvidia, device_ids: ["${GPU:-0}"], capabilities: [gpu]}]

  # IPUs are reached over RDMA, which needs the host's network; the servers are then on loopback.
  worker-ipu:
    <<: *worker
    profiles: [ipu]
    build: {context: ., dockerfile: ipu_kernels/Dockerfile}
    command: [spikepod, worker, --backend, ipu, --partition, "${IPU_PARTITION:-}"]
    environment:
      <<: *settings
      SPIKEPOD_DATABASE_URL: postgresql://spikepod:${POSTGRES_PASSWORD}@${SERVERS_ADDRESS:-127.0.0.1}:15432/spikepod
      SPIKEPOD_BROKER_URL: redis://:${REDIS_PASSWORD}@${SERVERS_ADDRESS:-127.0.0.1}:16379/0
      AWS_ENDPOINT_URL: http://${SERVERS_ADDRESS:-127.0.0.1}:18333
      IPUOF_VIPU_API_HOST: ${IPUOF_VIPU_API_HOST:-}
    network_mode: host
    ipc: host
    devices: [/dev/infiniband]
    cap_add: [IPC_LOCK]
    ulimits: {memlock: -1}
    volumes: [ipu:/var/lib/spikepod, ipu-cache:/var/cache/spikepod-ipu]

  database:
    <<: *service
    image: postgres:17
    user: postgres
    environment:
      POSTGRES_USER: spikepod
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD}
    ports: ["${SERVERS_ADDRESS:-127.0.0.1}:15432:5432"]
    volumes: [database:/var/lib/postgresql/data]
    healthcheck:
      <<: *checked
      test: [CMD, pg_isready, -h, 127.0.0.1, -p, "5432", -U, spikepod]

  # It carries only wake-up calls, and so keeps nothing on disk.
  broker:
    <<: *service
    image: redis:7
    user: redis
    command: [redis-server, --port, "6379", --save, "", --requirepass, "${REDIS_PASSWORD}"]
    environment:
      REDISCLI_AUTH: ${REDIS_PASSWORD}
    ports: ["${SERVERS_ADDRESS:-127.0.0.1}:16379:6379"]
    healthcheck:
      <<: *checked
      test: [CMD-SHELL, "redis-cli -p 6379 ping | grep -q PONG"]

  # Only the S3 port asks for a key, so SeaweedFS's other ports stay inside the container.
  storage:
    <<: *service
    build: {context: docker, dockerfile: storage.Dockerfile}
    user: "10001"
    command:
      - weed
      - server
      - -dir=/objects
      - -ip=127.0.0.1
      - -ip.bind=127.0.0.1
      - -master.telemetry=false
      - -master.volumeSizeLimitMB=1024
      - -volume.max=0
      - -s3
      - -s3.ip.bind=0.0.0.0
      - -s3.port=8333
      - -s3.port.iceberg=0
    environment:
      AWS_ACCESS_KEY_ID: spikepod
      AWS_SECRET_ACCESS_KEY: ${S3_SECRET_KEY}
      # The image's filer.toml puts the index of the files in /data, which is not ours to write
      # and would not outlive the container.
      WEED_LEVELDB2_DIR: /objects/filerldb2
    ports: ["${SERVERS_ADDRESS:-127.0.0.1}:18333:8333"]
    volumes: [storage:/objects]
    healthcheck:
      <<: *checked
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:8333/healthz"]

volumes:
  api:
  database:
  storage:
  ipu:
  ipu-cache:
