# One job on a cluster of its own, for the Dask operator. The secret `s3` holds the AWS variables.
#   kubectl apply -f deploy/kubernetes.yaml
# The operator starts a job only when it is created. To continue one that has failed, where it stopped:
#   kubectl delete --ignore-not-found --cascade=foreground -f deploy/kubernetes.yaml
#   kubectl apply -f deploy/kubernetes.yaml
apiVersion: kubernetes.dask.org/v1
kind: DaskJob
metadata:
  name: msr-batch
spec:
  job:
    spec:
      restartPolicy: Never
      initContainers:
        - name: wait-for-workers # a GPU node can take minutes to come
          image: msr-batch
          args: [python, -c, "import distributed; distributed.Client('msr-batch-scheduler:8786', timeout=600).wait_for_workers(9)"]
      containers:
        - name: job
          image: msr-batch
          envFrom: [{secretRef: {name: s3}}]
          args:
            - msr-batch
            - run
            - s3://my-imagery/survey
            - --detector=s3://my-imagery/model.onnx
            - --out=s3://my-results/survey
            - --scheduler=$(DASK_SCHEDULER_ADDRESS)
            - --device=cuda
            - --resource=GPU
          env:
            - {name: DASK_SCHEDULER_ADDRESS, value: "tcp://msr-batch-scheduler:8786"}
  cluster:
    spec:
      worker: # for pyramids, saliency and merging
        replicas: 8
        spec:
          containers:
            - name: worker
              image: msr-batch
              envFrom: [{secretRef: {name: s3}}]
              args: [dask, worker, --nthreads=1, --memory-limit=0, --no-dashboard]
              resources: {requests: {cpu: "1", memory: 1Gi}, limits: {memory: 2Gi}}
      scheduler:
        spec:
          containers:
            - name: scheduler
              image: msr-batch
              args: [dask, scheduler, --no-dashboard]
              ports:
                - {name: tcp-comm, containerPort: 8786, protocol: TCP}
                - {name: http-dashboard, containerPort: 8787, protocol: TCP}
              readinessProbe:
                httpGet: {port: http-dashboard, path: /health}
        service:
          type: ClusterIP
          selector: {dask.org/cluster-name: msr-batch, dask.org/component: scheduler}
          ports:
            - {name: tcp-comm, port: 8786, targetPort: tcp-comm, protocol: TCP}
            - {name: http-dashboard, port: 8787, targetPort: http-dashboard, protocol: TCP}
---
apiVersion: kubernetes.dask.org/v1
kind: DaskWorkerGroup
metadata:
  name: msr-batch-gpu
spec:
  cluster: msr-batch
  worker:
    replicas: 1
    spec:
      containers:
        - name: worker
          image: msr-batch:gpu
          envFrom: [{secretRef: {name: s3}}]
          # One thread reads while the other runs the model.
          args: [dask, worker, --nthreads=2, --memory-limit=0, --no-dashboard, --resources=GPU=1]
          resources: {requests: {cpu: "2", memory: 4Gi}, limits: {nvidia.com/gpu: "1"}}
---
# Whoever reaches a scheduler or a worker can run code there, so only this job's pods and the operator may.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: msr-batch
spec:
  podSelector:
    matchLabels: {dask.org/cluster-name: msr-batch}
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector:
            matchLabels: {dask.org/cluster-name: msr-batch}
        - namespaceSelector:
            matchLabels: {kubernetes.io/metadata.name: dask-operator}
