# A sweep as a KubeRay job, which makes a Ray cluster for it and removes that afterwards.
# It needs the KubeRay operator, and an image with this project and your script. From the top of the checkout,
# with your script's folder copied to ./study:
#
#     docker build -t YOUR_REGISTRY/ssr-sweeps -f - . <<'END'
#     FROM rayproject/ray:2.61.0-py314-cpu
#     COPY --chown=ray . /home/ray/ssr-sweeps
#     RUN pip install /home/ray/ssr-sweeps && python -c 'import ssrmodels; ssrmodels.warm_up()'
#     END
#     docker push YOUR_REGISTRY/ssr-sweeps
#     kubectl create secret generic results --from-env-file=FILE_WITH_THE_AWS_VARIABLES
#     kubectl apply -f examples/cluster/rayjob.yaml
#
# The pods' disks go with them, so the results are kept on S3.
apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: sweep
spec:
  entrypoint: sweeps run /home/ray/ssr-sweeps/study/sine.py --out s3://YOUR_BUCKET/sine
  shutdownAfterJobFinishes: true
  # Another try goes on from the results that are there.
  backoffLimit: 2
  rayClusterSpec:
    rayVersion: 2.61.0
    enableInTreeAutoscaling: true
    # This needs KubeRay 1.5.1 or later.
    authOptions: {mode: token}
    headGroupSpec:
      # The driver has the head to itself.
      rayStartParams: {num-cpus: "0", disable-usage-stats: "true"}
      template:
        spec:
          containers:
            - name: head
              image: &image YOUR_REGISTRY/ssr-sweeps
              envFrom: &keys [{secretRef: {name: results}}]
              resources:
                limits: {cpu: "2", memory: 8Gi}
    workerGroupSpecs:
      - groupName: workers
        replicas: 1
        minReplicas: 1
        maxReplicas: 8
        rayStartParams: {}
        template:
          spec:
            containers:
              - name: worker
                image: *image
                # With the keys, the workers write their own files. Without, the driver does it for them.
                envFrom: *keys
                resources:
                  limits: {cpu: "8", memory: 16Gi}
