# From the repository's root:
#   docker build -f k8s/Dockerfile --target cpu -t shapecluster:0.4.0-cpu .
#   docker build -f k8s/Dockerfile --target gpu -t shapecluster:0.4.0-gpu .
# The platform is the nodes', not that of the machine that builds: faiss-gpu exists for no other.
ARG PLATFORM=linux/amd64
FROM --platform=$PLATFORM python:3.11-slim-bookworm AS base
# The commands that KubeRay adds to its pods call wget, and OpenCASCADE links libGL.
RUN apt-get update && apt-get install -y --no-install-recommends wget libgl1 && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 1000 --no-create-home --home-dir /tmp shapecluster
ENV PIP_NO_CACHE_DIR=1 PIP_CONSTRAINT=/src/constraints.txt PYTHONUNBUFFERED=1
COPY constraints.txt /src/
WORKDIR /app

FROM base AS cpu
# torch has a layer of its own, which a change to the code leaves cached.
RUN pip install --index-url https://download.pytorch.org/whl/cpu --no-deps torch
COPY pyproject.toml README.md /src/
COPY pipeline /src/pipeline
COPY conf /src/conf
RUN pip install "/src[server,step,scans,views]"
COPY jobs jobs
COPY conf conf
USER 1000

FROM base AS gpu
# The wheels bring CUDA with them; the node supplies only the driver. Triton builds its launchers with gcc.
RUN apt-get update && apt-get install -y --no-install-recommends gcc libc6-dev && rm -rf /var/lib/apt/lists/*
# For V100 cards, or drivers below 580: --build-arg CUDA=cu126
ARG CUDA
RUN pip install torch ${CUDA:+--index-url https://download.pytorch.org/whl/$CUDA}
COPY pyproject.toml README.md /src/
COPY pipeline /src/pipeline
COPY conf /src/conf
# The two builds of faiss own the same files, so one must go before the other comes.
RUN pip install "/src[server,step,scans,views]" && pip uninstall -y faiss-cpu && pip install faiss-gpu
COPY jobs jobs
COPY conf conf
# GKE mounts the driver here, and leaves it to the image to look.
ENV NVIDIA_DRIVER_CAPABILITIES=compute,utility \
    LD_LIBRARY_PATH=/usr/local/nvidia/lib64 PATH=/usr/local/nvidia/bin:$PATH
USER 1000
