# A worker for IPU-PODs. From the repository's root:
#   docker build -f ipu_kernels/Dockerfile -t spikepod-ipu .
# The image's own Python 3.8 has PopTorch, and runs the runner. spikepod gets a newer one beside it.
ARG BASE=graphcore/pytorch:3.3.0-ubuntu-20.04-20230703
FROM ${BASE}

RUN apt-get update \
 && DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends g++ make \
 && rm -rf /var/lib/apt/lists/*

ENV UV_PYTHON_INSTALL_DIR=/opt/python
RUN python3 -m pip install --no-cache-dir --target /opt/uv uv \
 && /opt/uv/bin/uv venv --python 3.11 /opt/spikepod

COPY . /src
RUN /opt/uv/bin/uv pip install --no-cache --python /opt/spikepod '/src[postgres]' \
 && ln -s /opt/spikepod/bin/spikepod /usr/local/bin/spikepod \
 && install /src/ipu_kernels/with-poplar /usr/local/bin/ \
 && rm -rf /src/build

ENV SPIKEPOD_IPU_PYTHON=python3 SPIKEPOD_IPU_CACHE=/var/cache/spikepod-ipu
# The installed sources, since only they have the neurons that the build generates.
WORKDIR /opt/spikepod/lib/python3.11/site-packages
RUN with-poplar python3 spikepod_engine/backends/ipu/native/ipu_kernels/runner/toolchain.py \
    "$SPIKEPOD_IPU_CACHE"
WORKDIR /

RUN useradd --uid 10001 --create-home --home-dir /var/lib/spikepod spikepod \
 && chown -R spikepod "$SPIKEPOD_IPU_CACHE"
ENV SPIKEPOD_HOME=/var/lib/spikepod
USER 10001

ENTRYPOINT ["with-poplar"]
CMD ["spikepod", "worker", "--backend", "ipu"]
