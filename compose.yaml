# Afterlog on PostgreSQL and Redis. It starts only once .env holds its four secrets: see docs/how-to/deploy.md.
name: afterlog

x-afterlog: &afterlog
  build: .
  init: true
  restart: unless-stopped
  stop_grace_period: 40s # longer than AFTERLOG_SHUTDOWN_TIMEOUT
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  volumes: ["data:/data"]
  env_file: .env # any other setting
  # One set for all three: a session or a seal that one signs, another must accept.
  environment:
    AFTERLOG_URL: ${AFTERLOG_URL:-http://127.0.0.1:8000}
    AFTERLOG_SECRET_KEY: ${AFTERLOG_SECRET_KEY:?put it in .env, from openssl rand -hex 32}
    AFTERLOG_SEAL_KEYS: ${AFTERLOG_SEAL_KEYS:?put it in .env, from openssl rand -hex 32}
    DATABASE_URL: postgres://afterlog:${POSTGRES_PASSWORD:?put it in .env, from openssl rand -hex 32}@postgres:5432/afterlog
    CELERY_BROKER_URL: redis://:${REDIS_PASSWORD:?put it in .env, from openssl rand -hex 32}@redis:6379/0

x-background: &background
  <<: *afterlog
  # The image's check asks the web server, which these do not run.
  healthcheck: { disable: true }
  depends_on:
    web: { condition: service_healthy }

services:
  web:
    <<: *afterlog
    command: [web, --host, 0.0.0.0, --port, "8000"]
    # On loopback, for a proxy that adds TLS.
    ports: ["127.0.0.1:8000:8000"]
    depends_on:
      postgres: { condition: service_healthy }
      redis: { condition: service_healthy }

  worker:
    <<: *background
    command: [worker]

  beat:
    <<: *background
    command: [beat]

  postgres:
    image: postgres:15
    restart: unless-stopped
    shm_size: 256mb
    volumes: ["postgres:/var/lib/postgresql/data"]
    environment:
      POSTGRES_USER: afterlog
      POSTGRES_DB: afterlog
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?put it in .env, from openssl rand -hex 32}
    healthcheck:
      # Over TCP: while the image makes the database, a passing server answers on the socket alone.
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, afterlog]
      interval: 5s
      start_period: 60s

  redis:
    image: redis:7
    restart: unless-stopped
    # Nothing is saved: the sweep sends lost messages again.
    command: [redis-server, --save, "", --requirepass, "${REDIS_PASSWORD:?put it in .env, from openssl rand -hex 32}"]
    environment:
      REDISCLI_AUTH: ${REDIS_PASSWORD:?put it in .env, from openssl rand -hex 32}
    healthcheck:
      test: [CMD, redis-cli, -e, ping]
      interval: 5s

volumes:
  data:
  postgres:
