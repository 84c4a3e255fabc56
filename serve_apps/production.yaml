# `serve deploy serve_apps/production.yaml`, on a cluster whose nodes have ColaVision installed.
# It listens on every interface, so it starts only if the nodes' environment has COLAVISION_API_KEY.
proxy_location: EveryNode
http_options:
  host: 0.0.0.0
  port: 8000
  request_timeout_s: 130  # above serve.timeout, whose error says more
  keep_alive_timeout_s: 90  # above a load balancer's usual 60
logging_config:
  encoding: JSON
applications:
  - name: colavision
    route_prefix: /
    import_path: serve_apps.cola:app
    args:
      config: default-gpu
      serve.max_pending: 512
      serve.timeout: 120
      serve.max_body_megabytes: 20
      serve.cached_replies: 200000
    # Each model's share and most replicas follow from the cluster. To keep a spare, name its deployment:
    # deployments:
    #   - name: coordinator
    #     autoscaling_config: {min_replicas: 2, max_replicas: 4, target_ongoing_requests: 16}
