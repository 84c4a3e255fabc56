# kubectl apply -f deploy/ray-service.yaml. It needs KubeRay, a ReadWriteMany claim named colavision-shared, and
# a key: kubectl create secret generic colavision --from-literal=COLAVISION_API_KEY=...
apiVersion: ray.io/v1
kind: RayService
metadata:
  name: colavision
spec:
  serveConfigV2: |
    http_options: {host: 0.0.0.0, port: 8000, request_timeout_s: 130}
    applications:
      - name: colavision
        import_path: serve_apps.cola:app
        args: {config: default-gpu}
  rayClusterConfig:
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
              envFrom: [{secretRef: {name: colavision}}]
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
                envFrom: [{secretRef: {name: colavision}}]
            volumes: [{name: shared, persistentVolumeClaim: {claimName: colavision-shared}}]
