# Airflow with this provider, the example DAGs and an emulated AWS:
#
#   docker compose up --build        then open http://127.0.0.1:8080
#
# For development only: the UI has no login. docs/development.md has the switch to real AWS.
# `python -m dev.up` and tests/cluster run the commands, settings and health checks below as local processes.

name: dynamodb-bulk

x-project: &project
  image: dynamodb-bulk-dev
  pull_policy: never
  build:
    context: .
    dockerfile: dev/Dockerfile
  init: true
  volumes:
    - ./dags:/opt/project/dags:ro
    - ./dev:/opt/project/dev:ro
    - logs:/opt/airflow/logs # shared, so that no component has to serve its logs

x-airflow: &airflow
  <<: *project
  restart: unless-stopped
  env_file: ${AWS_ENV_FILE:-dev/emulator.env}
  environment:
    AIRFLOW_HOME: /opt/airflow
    PYTHONPATH: /opt/project
    AIRFLOW_CONN_AWS_DEFAULT: aws://
    AIRFLOW__API__BASE_URL: http://127.0.0.1:8080
    AIRFLOW__CELERY__BROKER_URL: redis://redis:6379/0
    AIRFLOW__CELERY__WORKER_CONCURRENCY: "4"
    AIRFLOW__CORE__DAGS_ARE_PAUSED_AT_CREATION: "true"
    AIRFLOW__CORE__DAGS_FOLDER: /opt/project/dags
    AIRFLOW__CORE__EXECUTION_API_SERVER_URL: http://api-server:8080/execution/
    AIRFLOW__CORE__EXECUTOR: CeleryExecutor
    AIRFLOW__CORE__LOAD_EXAMPLES: "false"
    AIRFLOW__CORE__SIMPLE_AUTH_MANAGER_ALL_ADMINS: "true"
    AIRFLOW__DATABASE__SQL_ALCHEMY_CONN: postgresql+psycopg2://postgres:postgres@postgres:5432/postgres
    # Left unset, each container would make up its own keys, and could not read what another had written.
    AIRFLOW__API__SECRET_KEY: for-development-only
    AIRFLOW__API_AUTH__JWT_SECRET: for-development-only-and-as-long-as-the-sixty-four-bytes-of-an-hs512-key
    AIRFLOW__CORE__FERNET_KEY: ""
    # Nothing reports home.
    AIRFLOW__OPENLINEAGE__DISABLED: "true"
    DO_NOT_TRACK: "1"
    SCARF_ANALYTICS: "false"
  depends_on:
    migrate: {condition: service_completed_successfully}
    seed: {condition: service_completed_successfully}
    redis: {condition: service_healthy}

x-health: &health
  interval: 10s
  timeout: 10s
  retries: 5
  start_period: 2m

services:
  postgres:
    image: postgres:16
    environment:
      POSTGRES_PASSWORD: postgres
    healthcheck:
      <<: *health
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, postgres]

  redis:
    image: redis:7.2
    healthcheck:
      <<: *health
      test: [CMD, redis-cli, ping]

  emulator:
    <<: *project
    command: [dynamodb-bulk, emulator, --host, 0.0.0.0, --port, "4566"]
    env_file: dev/emulator.env
    ports: ["127.0.0.1:4566:4566"]
    healthcheck:
      <<: *health
      test: [CMD, python, -m, dev.health, "http://emulator:4566/"]

  seed:
    <<: *project
    command: [python, -m, dev.seed]
    env_file: dev/emulator.env # never AWS_ENV_FILE: this service creates tables and buckets
    depends_on:
      emulator: {condition: service_healthy}

  migrate:
    <<: *airflow
    command: [airflow, db, migrate]
    restart: "no"
    depends_on:
      postgres: {condition: service_healthy}

  api-server:
    <<: *airflow
    command: [airflow, api-server, --host, 0.0.0.0, --port, "8080"]
    ports: ["127.0.0.1:8080:8080"]
    healthcheck:
      <<: *health
      test: [CMD, python, -m, dev.health, "http://api-server:8080/api/v2/monitor/health", metadatabase]

  scheduler:
    <<: *airflow
    command: [airflow, scheduler, --skip-serve-logs]
    healthcheck:
      <<: *health
      test: [CMD, python, -m, dev.health, "http://api-server:8080/api/v2/monitor/health", scheduler]

  dag-processor:
    <<: *airflow
    command: [airflow, dag-processor]
    healthcheck:
      <<: *health
      test: [CMD, python, -m, dev.health, "http://api-server:8080/api/v2/monitor/health", dag_processor]

  triggerer:
    <<: *airflow
    command: [airflow, triggerer, --skip-serve-logs]
    healthcheck:
      <<: *health
      test: [CMD, python, -m, dev.health, "http://api-server:8080/api/v2/monitor/health", triggerer]

  worker:
    <<: *airflow
    command: [airflow, celery, worker, --skip-serve-logs, --without-mingle, --without-gossip, --celery-hostname, worker]
    healthcheck:
      <<: *health
      test: [CMD, celery, --broker, "redis://redis:6379/0", inspect, ping, --timeout, "3", --destination, celery@worker]

volumes:
  logs:
