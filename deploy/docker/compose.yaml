# cufo on one machine, with a worker for builds and the CPU device. Add compose.gpu.yaml for a GPU.
name: cufo

x-cufo: &cufo
  image: cufo
  build:
    context: ../..
    dockerfile: deploy/docker/Dockerfile
  read_only: true
  cap_drop: [ALL]
  security_opt: [no-new-privileges:true]

x-database: &database
  CUFO_DATABASE_URL: postgres://cufo@localhost/cufo?host=/run/postgresql

services:
  # It has no network and so no password: only the containers that mount its socket can reach it.
  database:
    image: postgres:17
    restart: unless-stopped
    network_mode: none
    shm_size: 256m
    environment:
      POSTGRES_USER: cufo
      POSTGRES_HOST_AUTH_METHOD: trust
    volumes:
      - database:/var/lib/postgresql/data
      - socket:/run/postgresql
    healthcheck:
      # Over TCP, on which the server that only sets the database up does not answer.
      test: [CMD, pg_isready, --host=127.0.0.1, --username=cufo]
      interval: 2s
      retries: 60

  # Makes the workers' token, once.
  token:
    <<: *cufo
    network_mode: none
    entrypoint: [sh, -c]
    command:
      - test -s /var/lib/cufo/token/worker || cufo token create --role worker --label compose >/var/lib/cufo/token/worker
    environment: *database
    volumes:
      - socket:/run/postgresql
      - token:/var/lib/cufo/token
    depends_on:
      database: {condition: service_healthy}

  service:
    <<: *cufo
    restart: unless-stopped
    # Only this machine's loopback and the workers reach it.
    command: [serve, --listen=0.0.0.0:7447, --allow-plaintext]
    environment: *database
    ports: ["127.0.0.1:7447:7447"]
    networks: [default, workers]
    volumes:
      - socket:/run/postgresql
    depends_on:
      database: {condition: service_healthy}

  worker:
    <<: *cufo
    restart: unless-stopped
    command: [worker, --device=cpu]
    environment:
      CUFO_SERVER: http://service:7447
      CUFO_TOKEN_FILE: /var/lib/cufo/token/worker
      CUFO_CACHE_DIR: /var/cache/cufo
      CUFO_MAX_MEMORY: ${CUFO_MAX_MEMORY:-8GiB}
      TMPDIR: /var/lib/cufo/jobs
    # Its name marks its folders, so that after a crash the next one knows which to remove.
    hostname: worker
    networks: [workers]
    volumes:
      - token:/var/lib/cufo/token:ro
      - cache:/var/cache/cufo
      - jobs:/var/lib/cufo/jobs
    # What bubblewrap needs, and no capability: see docs/installing.md.
    security_opt:
      - no-new-privileges:true
      - seccomp=./seccomp.json
      - apparmor=unconfined
      - systempaths=unconfined
    # It ends the job in hand first.
    stop_grace_period: 11m
    depends_on:
      token: {condition: service_completed_successfully}
      service: {condition: service_started}

networks:
  workers: {internal: true}

volumes:
  database:
  socket:
  token:
  cache:
  jobs:
