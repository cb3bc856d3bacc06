# Targets: serve (the default; CPU, no torch), serve-gpu and train. See docs/deployment.md.
ARG PYTHON_IMAGE=docker.io/library/python:3.11-slim-bookworm

# Only this stage has a compiler. The others copy its wheel: were it mounted, Buildah's cache
# would miss its changes.
FROM ${PYTHON_IMAGE} AS wheel
RUN apt-get update && apt-get install --yes --no-install-recommends gcc libc6-dev
COPY . /source
RUN pip wheel --no-cache-dir --no-deps --wheel-dir /wheel /source && cp /source/constraints.txt /wheel

FROM ${PYTHON_IMAGE} AS base
ENV VIRTUAL_ENV=/opt/tigon \
    PYTHONUNBUFFERED=1 \
    TIGON_MODEL_DIR=/data/model
# A new volume takes its owner from the image's /data, so every target has the same user.
RUN useradd --uid 10001 --user-group --create-home tigon \
    && install -d -o tigon -g tigon /data \
    && python -m venv --without-pip "$VIRTUAL_ENV"
# As `tigon` on the PATH, it also gives `docker exec` the secrets.
COPY --chmod=755 deploy/entrypoint.sh /usr/local/bin/tigon
WORKDIR /data
ENTRYPOINT ["tigon"]

FROM base AS train
# For a GPU, build with TORCH_INDEX=https://pypi.org/simple.
ARG TORCH_INDEX=https://download.pytorch.org/whl/cpu
RUN pip --python "$VIRTUAL_ENV" install --no-cache-dir --index-url "$TORCH_INDEX" torch==2.13.0
COPY --from=wheel /wheel /wheel
RUN pip --python "$VIRTUAL_ENV" install --no-cache-dir --constraint /wheel/constraints.txt \
    "$(echo /wheel/*.whl)[cpu,train]"
ENV TIGON_CACHE=/data/cache/tigon \
    HF_HOME=/data/cache/huggingface
USER 10001:10001
CMD ["--help"]

FROM base AS serving
ENV TIGON_HOST=0.0.0.0 \
    TIGON_PORT=8000
EXPOSE 8000
COPY --chmod=755 deploy/healthcheck.py /usr/local/bin/tigon-healthcheck
HEALTHCHECK --interval=10s --timeout=5s --start-period=2m CMD ["tigon-healthcheck"]
CMD ["serve"]

# CUDA and cuDNN come as wheels, so the host needs only a driver and the container toolkit.
FROM serving AS serve-gpu
COPY --from=wheel /wheel /wheel
RUN pip --python "$VIRTUAL_ENV" install --no-cache-dir --constraint /wheel/constraints.txt \
    "$(echo /wheel/*.whl)[gpu]"
ENV TIGON_DEVICE=cuda \
    NVIDIA_DRIVER_CAPABILITIES=compute,utility
USER 10001:10001

FROM serving AS serve
COPY --from=wheel /wheel /wheel
RUN pip --python "$VIRTUAL_ENV" install --no-cache-dir --constraint /wheel/constraints.txt \
    "$(echo /wheel/*.whl)[cpu]"
USER 10001:10001
