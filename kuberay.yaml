# One search as a RayJob, for KubeRay 1.6 or later. Fill in the lines marked FILL IN; docs/cluster.md has the commands.
apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: schedfront
spec:
  entrypoint: schedfront run /data/experiment.yaml --out /data/runs/big --address auto --wait 10m
  shutdownAfterJobFinishes: true
  backoffLimit: 2                               # a new cluster resumes the run
  rayClusterSpec:
    rayVersion: "2.61.0"                        # FILL IN: the image's
    authOptions: {mode: token}
    headGroupSpec:
      rayStartParams: {num-cpus: "0"}           # the driver has the head to itself
      template:
        spec:
          containers:
            - name: head
              image: &image schedfront:latest   # FILL IN
              env: &quiet
                - {name: RAY_USAGE_STATS_ENABLED, value: "0"}
                - {name: RAY_USAGE_STATS_REPORT_URL, value: "disabled://"}
              resources:
                limits: {cpu: "2", memory: 8Gi}
              volumeMounts:
                - {name: data, mountPath: /data}
          volumes:
            - name: data
              persistentVolumeClaim:
                claimName: schedfront-data      # FILL IN: it holds the experiment and its log, and gets the run
    workerGroupSpecs:
      - groupName: workers
        replicas: 4
        minReplicas: 4
        maxReplicas: 4
        rayStartParams: {}
        template:
          spec:
            containers:
              - name: worker
                image: *image
                env: *quiet
                resources:
                  limits: {cpu: "8", memory: 8Gi}   # KubeRay gives Ray this many CPUs
