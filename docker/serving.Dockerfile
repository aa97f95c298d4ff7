# TF Serving for an export mounted at /models/ctr.
#
#   docker build -f docker/serving.Dockerfile -t normdnn-serving docker
#   docker build -f docker/serving.Dockerfile -t normdnn-serving:gpu --build-arg DEVICE=gpu docker
ARG DEVICE=cpu

FROM tensorflow/serving:2.20.0 AS cpu

FROM tensorflow/serving:2.19.1-gpu AS gpu
# TensorFlow otherwise takes all of the GPU's memory at start-up.
ENV TF_FORCE_GPU_ALLOW_GROWTH=true

FROM ${DEVICE}
COPY config/ /config/
COPY healthcheck /usr/local/bin/healthcheck
RUN chmod -R a+rX /config && chmod a+rx /usr/local/bin/healthcheck
USER 65534:65534
HEALTHCHECK --interval=10s --timeout=5s --start-period=120s CMD ["healthcheck"]

# The server has no handler for SIGTERM, so it ignores it as process 1: run it with --init.
ENTRYPOINT ["tensorflow_model_server", \
    "--port=8500", \
    "--rest_api_port=8501", \
    "--num_load_threads=2", \
    "--enable_profiler=false", \
    "--grpc_max_threads=512", \
    "--model_config_file=/config/models.config", \
    "--model_config_file_poll_wait_seconds=10", \
    "--allow_version_labels_for_unavailable_models=true", \
    "--monitoring_config_file=/config/monitoring.config"]
