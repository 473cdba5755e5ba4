# python docker/make_env.py && docker compose -f docker/compose.yaml up --build
name: recsys-spark

x-image: &image
  image: recsys-spark:local
  pull_policy: never
  restart: unless-stopped
  volumes:
    # Drivers and workers must see the pipeline files, the inputs and the warehouse at the same path.
    - ${PIPELINES:-../demo}:/data/pipelines
    - airflow:/opt/airflow

x-airflow: &airflow
  <<: *image
  environment:
    RECSYS_PIPELINES: /data/pipelines
    AIRFLOW_CONN_SPARK_DEFAULT: '{"conn_type": "spark", "host": "spark://spark-master:7077"}'
    AIRFLOW__API__SECRET_KEY: ${AIRFLOW_SECRET_KEY:?run python docker/make_env.py}
    AIRFLOW__API_AUTH__JWT_SECRET: ${AIRFLOW_JWT_SECRET:?run python docker/make_env.py}
    AIRFLOW__CORE__DAGS_FOLDER: /opt/recsys-spark/dags
    AIRFLOW__CORE__EXECUTION_API_SERVER_URL: http://airflow-api:8080/execution/
    AIRFLOW__CORE__FERNET_KEY: ${AIRFLOW_FERNET_KEY:?run python docker/make_env.py}
    AIRFLOW__CORE__LOAD_EXAMPLES: "false"
    AIRFLOW__CORE__PARALLELISM: "2"
    AIRFLOW__CORE__SIMPLE_AUTH_MANAGER_USERS: admin:admin
    AIRFLOW__CORE__SIMPLE_AUTH_MANAGER_PASSWORDS_FILE: /opt/airflow/passwords.json
    AIRFLOW__DATABASE__SQL_ALCHEMY_CONN: postgresql+psycopg://airflow:${POSTGRES_PASSWORD:?run python docker/make_env.py}@postgres/airflow
    AIRFLOW_ADMIN_PASSWORD: ${AIRFLOW_ADMIN_PASSWORD:?run python docker/make_env.py}
  depends_on:
    airflow-init:
      condition: service_completed_successfully

services:
  postgres:
    image: postgres:17
    restart: unless-stopped
    environment:
      POSTGRES_USER: airflow
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?run python docker/make_env.py}
    volumes:
      - postgres:/var/lib/postgresql/data
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, airflow]
      interval: 5s
      retries: 20

  airflow-init:
    <<: *airflow
    build:
      context: ..
      dockerfile: docker/Dockerfile
    pull_policy: build
    restart: "no"
    command:
      - sh
      - -ec
      - |
        umask 077
        printf '{"admin": "%s"}' "$$AIRFLOW_ADMIN_PASSWORD" > "$$AIRFLOW__CORE__SIMPLE_AUTH_MANAGER_PASSWORDS_FILE"
        airflow db migrate
    depends_on:
      postgres:
        condition: service_healthy

  airflow-api:
    <<: *airflow
    command: airflow api-server
    ports:
      - 127.0.0.1:8080:8080

  airflow-dag-processor:
    <<: *airflow
    command: airflow dag-processor

  airflow-scheduler:
    <<: *airflow
    command: airflow scheduler --skip-serve-logs

  spark-master:
    <<: *image
    command: spark-class org.apache.spark.deploy.master.Master --host spark-master --port 7077 --webui-port 8081
    environment:
      SPARK_MASTER_OPTS: -Dspark.master.rest.enabled=false -Dspark.ui.killEnabled=false
    volumes: []
    ports:
      - 127.0.0.1:8081:8081

  spark-worker:
    <<: *image
    command: spark-class org.apache.spark.deploy.worker.Worker --cores 2 --memory 4g --work-dir /tmp/spark spark://spark-master:7077
    environment:
      SPARK_WORKER_OPTS: -Dspark.worker.cleanup.enabled=true
    volumes:
      - ${PIPELINES:-../demo}:/data/pipelines
    depends_on: [spark-master]
    deploy:
      replicas: 2

volumes:
  airflow:
  postgres:
