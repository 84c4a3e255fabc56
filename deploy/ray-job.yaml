# kubectl apply -f deploy/ray-job.yaml. It needs KubeRay, and a ReadWriteMany claim named colavision-shared.
apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: colavision-answer
spec:
  entrypoint: python /app/ray_jobs/answer_questions.py /mnt/shared/questions.jsonl --out /mnt/shared/predictions.parquet
  shutdownAfterJobFinishes: true
  backoffLimit: 3  # a rerun resumes from the clue cache
  rayClusterSpec:
    rayVersion: 2.61.0
    enableInTreeAutoscaling: true
    autoscalerOptions: {version: v2, idleTimeoutSeconds: 300}
    authOptions: {mode: token}
    headGroupSpec:
      rayStartParams: {num-cpus: "0"}
      template:
        spec:
          securityContext: {fsGroup: 1000}
          containers:
            - name: head
              image: colavision:0.1.0  # built from deploy/Dockerfile, and pushed where the cluster can pull it
              resources:
                limits: {cpu: "4", memory: 16Gi}
              volumeMounts: [{name: shared, mountPath: /mnt/shared}]
          volumes: [{name: shared, persistentVolumeClaim: {claimName: colavision-shared}}]
    workerGroupSpecs:
      - groupName: gpu
        replicas: 0
        minReplicas: 0
        maxReplicas: 8
        rayStartParams: {}
        template:
          spec:
            securityContext: {fsGroup: 1000}
            containers:
              - name: worker
                image: colavision:0.1.0  # built from deploy/Dockerfile, and pushed where the cluster can pull it
                resources:
                  limits: {cpu: "7", memory: 28Gi, nvidia.com/gpu: "1"}
                volumeMounts: [{name: shared, mountPath: /mnt/shared}]
            volumes: [{name: shared, persistentVolumeClaim: {claimName: colavision-shared}}]
