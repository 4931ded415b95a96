# `docker compose up` serves the example site at http://127.0.0.1:8765/mcp. See docs/compose.md.
name: fumehood

# State and containers are named after the policy's path, so it differs by site and by stack.
x-site: &site /srv/fumehood/sites/${FUMEHOOD_SITE:-example}/${COMPOSE_PROJECT_NAME}

x-restricted: &restricted
  image: fumehood-service:local
  pull_policy: never # A registry's image of that name would be a stranger's.
  read_only: true
  cap_drop: [ALL]
  security_opt: [no-new-privileges]
  init: true
  logging: { driver: json-file, options: { max-size: 10m, max-file: "3" } }

services:
  server:
    <<: *restricted
    command: [serve, --http, "0.0.0.0:8765", --broker-socket, /run/fumehood/broker.sock]
    user: "65534:65534"
    environment:
      FUMEHOOD_ALLOWED_HOSTS: ${FUMEHOOD_ALLOWED_HOSTS:-}
    volumes: ["link:/run/fumehood:ro"]
    ports: ["127.0.0.1:${FUMEHOOD_PORT:-8765}:8765"]
    mem_limit: 1g
    pids_limit: 32
    depends_on:
      broker: { condition: service_healthy }
    healthcheck:
      # Not /readyz: `up` has to succeed while a policy still waits for its approval.
      test:
        - CMD
        - python3
        - -c
        - |
          import http.client
          server = http.client.HTTPConnection("127.0.0.1", 8765)
          server.request("GET", "/healthz")
          assert server.getresponse().status == 200
      interval: 5s
      timeout: 20s
      start_period: 2m
    stop_grace_period: 60s # It lets calls end for up to 55.
    restart: unless-stopped

  broker:
    <<: *restricted
    build: { context: ., dockerfile: images/service/Dockerfile }
    entrypoint: []
    # Without an approval or an image it starts all the same, and calls say what is missing.
    command:
      - sh
      - -c
      - |
        [ -n "$$FUMEHOOD_SITE" ] || fumehood policy approve --pin "$$EXAMPLE_POLICY_SHA256"
        fumehood setup || fumehood setup --image fumehood-guest
        exec fumehood broker run --http-socket /run/fumehood/broker.sock
    # Root, to use the engine's socket and to read and write the site whoever owns it.
    user: "0:0"
    # LEASE lets it ask whether a file that it would replace is open for writing.
    cap_add: [CHOWN, DAC_OVERRIDE, FOWNER, LEASE]
    network_mode: ${FUMEHOOD_BROKER_NETWORK:-none}
    working_dir: *site
    environment:
      EXAMPLE_POLICY_SHA256: 9b5d1e22f9c6f0572a60a3db0d7efcbdc7406612d0cc9351f30b6b57d12fdfc2
      FUMEHOOD_SITE: ${FUMEHOOD_SITE:-}
      FUMEHOOD_STATE_DIR: /var/lib/fumehood
      COMPOSE_PROJECT_NAME: ${COMPOSE_PROJECT_NAME} # For `fumehood connect --compose`.
    volumes:
      - type: bind
        source: ${FUMEHOOD_SITE:-.}
        target: *site
        bind: { create_host_path: false }
      - type: bind
        source: ${FUMEHOOD_ENGINE_SOCKET:-/var/run/docker.sock}
        target: /run/docker.sock
        bind: { create_host_path: false }
      - state:/var/lib/fumehood
      - link:/run/fumehood
      # Not a tmpfs, since the engine has to mount the trial sites of `doctor` and `demo`.
      - tmp:/tmp
    healthcheck:
      test:
        - CMD
        - python3
        - -c
        - |
          import socket
          broker = socket.socket(socket.AF_UNIX)
          broker.connect("/run/fumehood/broker.sock")
          assert broker.recv(1024)
      interval: 5s
      timeout: 20s
      start_period: 30m # The first start builds the images.
    stop_grace_period: 90s # It lets calls end for up to 55, then removes its containers.
    restart: unless-stopped

  # docker compose run --rm --service-ports preview [ID]
  preview:
    <<: *restricted
    profiles: [preview]
    entrypoint: [fumehood, preview, --no-open]
    user: "0:0" # The state is root's.
    working_dir: *site
    environment:
      FUMEHOOD_STATE_DIR: /var/lib/fumehood
      FUMEHOOD_PREVIEW_LISTEN: 0.0.0.0
      FUMEHOOD_PREVIEW_PORT: ${FUMEHOOD_PREVIEW_PORT:-8766}
    volumes: ["state:/var/lib/fumehood"]
    ports: ["127.0.0.1:${FUMEHOOD_PREVIEW_PORT:-8766}:${FUMEHOOD_PREVIEW_PORT:-8766}"]

volumes:
  state:
  link: # Holds nothing but the socket between the server and the broker.
  tmp:
