# Two clusters, each with two workers and the demo job:
#   docker compose -f docker/compose.yaml run --rm spark-job
#   docker compose -f docker/compose.yaml run --rm dask-job
# And a store for live values, at redis://localhost:6379/0:
#   docker compose -f docker/compose.yaml up --detach redis
name: distenc

x-spark: &spark
  build: { context: .., dockerfile: docker/spark.Dockerfile }
  volumes: ["spark-data:/data"]

x-dask: &dask
  build: { context: .., dockerfile: docker/dask.Dockerfile }
  volumes: ["dask-data:/data"]

services:
  spark-master:
    <<: *spark
    command: spark-class org.apache.spark.deploy.master.Master --host spark-master --port 7077 --webui-port 8080
    environment:
      SPARK_MASTER_OPTS: -Dspark.master.rest.enabled=false
    ports: ["127.0.0.1:8080:8080"]

  spark-worker:
    <<: *spark
    command: >-
      spark-class org.apache.spark.deploy.worker.Worker --cores 1 --memory 2g --webui-port 0
      --work-dir /data/executors spark://spark-master:7077
    depends_on: [spark-master]
    deploy: { replicas: 2 }

  spark-job:
    <<: *spark
    command:
      - sh
      - -c
      - >-
        python3 /opt/distenc/jobs/flights.py flights &&
        spark-submit --master spark://spark-master:7077 --conf spark.sql.shuffle.partitions=4
        /opt/distenc/jobs/spark_job.py fit --config /opt/distenc/jobs/flights.toml --work-dir work --overwrite
    depends_on: [spark-worker]

  dask-scheduler:
    <<: *dask
    command: dask scheduler --host dask-scheduler --port 8786 --dashboard-address dask-scheduler:8787
    ports: ["127.0.0.1:8787:8787"]

  dask-worker:
    <<: *dask
    command: dask worker tcp://dask-scheduler:8786 --nthreads 1 --memory-limit 2GiB --dashboard-address 127.0.0.1:0
    depends_on: [dask-scheduler]
    deploy: { replicas: 2 }

  dask-job:
    <<: *dask
    command:
      - sh
      - -c
      - >-
        python3 /opt/distenc/jobs/flights.py flights &&
        python3 /opt/distenc/jobs/dask_job.py fit --config /opt/distenc/jobs/flights.toml --work-dir work --overwrite
        --scheduler tcp://dask-scheduler:8786
    depends_on: [dask-worker]

  redis:
    image: redis:7.4
    command: redis-server --appendonly yes --maxmemory-policy noeviction
    ports: ["127.0.0.1:6379:6379"]
    volumes: ["redis-data:/data"]

volumes:
  spark-data:
  dask-data:
  redis-data:
