# normdnn-keras as a Beam worker, and as the command line with `--entrypoint normdnn`.
#
#   docker build --platform linux/amd64 -f docker/pipeline.Dockerfile -t normdnn-pipeline .
#
# tfx-bsl has no wheel for Linux on Arm.
# A worker's Python and Beam must be those of the machine that starts the job.
ARG PYTHON_VERSION=3.11
ARG BEAM_VERSION=2.79.0

FROM apache/beam_python${PYTHON_VERSION}_sdk:${BEAM_VERSION} AS beam

FROM python:${PYTHON_VERSION}-slim AS wheel
COPY . /source
RUN pip wheel --no-cache-dir --no-deps --wheel-dir /wheel /source

FROM python:${PYTHON_VERSION}-slim
ARG BEAM_VERSION
# "[gpu]" adds the CUDA libraries for training, and "[dask]" makes it a Dask worker too.
ARG EXTRAS=""
COPY constraints.txt /opt/normdnn/
COPY --from=wheel /wheel/ /opt/normdnn/
RUN pip install --no-cache-dir --constraint /opt/normdnn/constraints.txt \
    "$(echo /opt/normdnn/*.whl)${EXTRAS}" "apache-beam==${BEAM_VERSION}"
COPY --from=beam /opt/apache/beam /opt/apache/beam
# Beam's launcher otherwise makes a virtual environment for each worker.
ENV RUN_PYTHON_SDK_IN_DEFAULT_ENVIRONMENT=1
WORKDIR /data
ENTRYPOINT ["/opt/apache/beam/boot"]
