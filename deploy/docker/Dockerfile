# The service and the worker, in one image. From the top of the repository:
#   docker build --file deploy/docker/Dockerfile --tag cufo .

FROM rust:1.95-bookworm AS build
WORKDIR /source
COPY . .
RUN make deb

FROM debian:bookworm-slim
# tini reaps what is left of a sandbox that was killed.
RUN --mount=from=build,source=/source/target/debian,target=/packages \
    apt-get update \
    && DEBIAN_FRONTEND=noninteractive apt-get install --yes --no-install-recommends /packages/cufo_*.deb tini \
    && rm -rf /var/lib/apt/lists/*

# The second toolkit is for drivers before CUDA 13, and for GPUs before sm_75.
ARG SETUP="--toolkit 13.0 --toolkit 12.9 --with cublas,cufft,curand"
ENV CUFO_HOME=/usr/local/share/cufo
RUN PIP_NO_CACHE_DIR=1 cufo setup $SETUP

# A new volume takes its owner from here. /root/proc must stay out of the worker's reach: see docs/kubernetes.md.
RUN useradd --uid 10001 --user-group --no-create-home --home-dir /nonexistent --shell /usr/sbin/nologin app \
    && install -d -o app -g app -m 700 /var/cache/cufo /var/lib/cufo /var/lib/cufo/jobs /var/lib/cufo/token \
    && install -d -m 700 /root /root/proc

# Google's nodes mount the driver there.
ENV LD_LIBRARY_PATH=/usr/local/nvidia/lib64 NVIDIA_DRIVER_CAPABILITIES=compute,utility
USER 10001:10001
EXPOSE 7447
ENTRYPOINT ["tini", "--", "cufo"]
