# docker build -f deploy/Dockerfile -t colavision .
# torch's wheel brings its own CUDA libraries, so one image serves CPU and GPU nodes.
FROM python:3.14-slim
# KubeRay's health probes call wget, and Triton compiles with gcc.
RUN apt-get update && apt-get install -y --no-install-recommends wget gcc libc6-dev && rm -rf /var/lib/apt/lists/*
WORKDIR /app
COPY pyproject.toml constraints.txt README.md ./
COPY actors actors
COPY colavision colavision
COPY ray_jobs ray_jobs
COPY serve_apps serve_apps
COPY tune_spaces tune_spaces
RUN pip install --no-cache-dir -c constraints.txt ".[s3,gcs]" && useradd --create-home --uid 1000 ray
USER ray
ENV COLAVISION_HOME=/mnt/shared/colavision HF_HOME=/mnt/shared/huggingface COLAVISION_CONFIG=default-gpu \
    RAY_USAGE_STATS_ENABLED=0
