# A scheduler, workers and an S3 server on one machine. The network is internal, and no port is published.
#   export S3_SECRET=...   # eight characters or more
#   docker compose -f deploy/compose.yaml up --build --detach --scale worker=4
#   docker compose -f deploy/compose.yaml run --rm job
name: msr-batch

x-node: &node
  image: msr-batch
  environment:
    AWS_ENDPOINT_URL: http://s3:9000
    AWS_ACCESS_KEY_ID: msr-batch
    AWS_SECRET_ACCESS_KEY: ${S3_SECRET:?choose a secret for the S3 server}
    AWS_DEFAULT_REGION: us-east-1
    AWS_EC2_METADATA_DISABLED: "true"
  volumes:
    - ${IMAGERY:-.}:/data:ro

services:
  s3:
    image: quay.io/minio/minio:RELEASE.2025-09-07T16-13-09Z
    entrypoint: [sh, -c]
    command: ["mkdir -p /store/results && exec minio server --address s3:9000 /store"]
    environment:
      MINIO_ROOT_USER: msr-batch
      MINIO_ROOT_PASSWORD: ${S3_SECRET:?choose a secret for the S3 server}
      MINIO_UPDATE: "off"
      MINIO_BROWSER: "off"
    volumes:
      - store:/store

  scheduler:
    <<: *node
    build: {context: .., dockerfile: deploy/Dockerfile}
    command: [dask, scheduler, --host, scheduler, --port, "8786", --dashboard-address, "127.0.0.1:0"]

  worker:
    <<: *node
    command: [dask, worker, "tcp://scheduler:8786", --nthreads, "1", --memory-limit, "0", --dashboard-address, "127.0.0.1:0"]
    depends_on: [scheduler, s3]
    restart: on-failure

  job:
    <<: *node
    profiles: [job]
    command: [msr-batch, run, /data/scene.tif, --detector, cfar, --out, "s3://results/first", --scheduler, "tcp://scheduler:8786"]
    depends_on: [worker]

networks:
  default:
    internal: true

volumes:
  store:
