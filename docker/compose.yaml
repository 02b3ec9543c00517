# HDFS, a Spark master, two workers and Airflow on one machine:
#   PHOTOS=~/Pictures QUERIES=~/queries docker compose -f docker/compose.yaml up --build
#
# Only the web pages are published, and only on loopback. Airflow makes up a password for `admin`
# at its first start, and writes it to its log.

name: patchspark

x-hadoop: &hadoop
  image: apache/hadoop:3.4.1
  restart: unless-stopped

x-hadoop-settings: &hadoop-settings
  CORE-SITE.XML_fs.defaultFS: hdfs://namenode:8020
  CORE-SITE.XML_hadoop.tmp.dir: /data/hadoop
  HDFS-SITE.XML_dfs.replication: "1"
  # Without Kerberos any client may claim any name, so the guard is the private network.
  HDFS-SITE.XML_dfs.permissions.enabled: "false"
  HDFS-SITE.XML_dfs.webhdfs.enabled: "false"

x-build: &build
  context: ..
  dockerfile: docker/Dockerfile
  args:
    EXTRAS: ${EXTRAS:-}

# Executors read the photos themselves, so they see the folder at the driver's path.
x-photos: &photos ${PHOTOS:?set PHOTOS to the folder to ingest}:/photos:ro

services:
  namenode:
    <<: *hadoop
    command: [hdfs, namenode]
    environment:
      <<: *hadoop-settings
      ENSURE_NAMENODE_DIR: /data/hadoop/dfs/name
    volumes: [namenode:/data]
    healthcheck:
      test: [CMD-SHELL, "hdfs dfsadmin -safemode get | grep -q OFF"]
      interval: 10s
      timeout: 20s
      retries: 30

  datanode:
    <<: *hadoop
    command: [hdfs, datanode]
    environment: *hadoop-settings
    volumes: [datanode:/data]
    depends_on: [namenode]

  master:
    build: *build
    restart: unless-stopped
    command: [spark-class, org.apache.spark.deploy.master.Master, --host, master]
    environment:
      SPARK_MASTER_OPTS: -Dspark.master.rest.enabled=false -Dspark.ui.killEnabled=false
    ports: ["127.0.0.1:8081:8080"]

  worker:
    build: *build
    restart: unless-stopped
    command: [spark-class, org.apache.spark.deploy.worker.Worker, "spark://master:7077"]
    environment:
      SPARK_WORKER_CORES: ${WORKER_CORES:-2}
      SPARK_WORKER_MEMORY: 2g
      SPARK_WORKER_DIR: /home/patchspark/work
      SPARK_WORKER_OPTS: -Dspark.worker.cleanup.enabled=true
    volumes: [*photos]
    deploy:
      replicas: 2
    depends_on: [master]

  airflow:
    build:
      <<: *build
      target: airflow
    restart: unless-stopped
    environment:
      AIRFLOW_CONN_PATCHSPARK: spark://master:7077
      PATCHSPARK_SPARK_DEFAULTS: /opt/patchspark/conf/spark-standalone.conf
      PATCHSPARK_SOURCES: /photos
      PATCHSPARK_QUERIES: /queries
      PATCHSPARK_CORPUS: hdfs://namenode:8020/patchspark/corpus
      PATCHSPARK_RESULTS: /home/patchspark/airflow/results
    volumes:
      - *photos
      - ${QUERIES:?set QUERIES to the folder of query images}:/queries:ro
      - airflow:/home/patchspark/airflow
    ports: ["127.0.0.1:8080:8080"]
    depends_on:
      namenode: {condition: service_healthy}
      datanode: {condition: service_started}
      worker: {condition: service_started}

volumes:
  namenode:
  datanode:
  airflow:
