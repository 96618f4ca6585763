# Built on conda-forge's libraries, because Debian 12's gRPC has published remote faults.
ARG BUILD_IMAGE=docker.io/mambaorg/micromamba:2
ARG RUNTIME_IMAGE=docker.io/library/debian:12-slim

FROM ${BUILD_IMAGE} AS build
USER root
COPY deploy/image/environment.yml /
RUN micromamba create -y -q -p /env -f /environment.yml && micromamba clean -y -q --all
COPY . /source
ARG JOBS=4
RUN --mount=type=cache,target=/ccache \
    CCACHE_DIR=/ccache micromamba run -p /env bash /source/deploy/image/build.sh "${JOBS}"

FROM ${RUNTIME_IMAGE}
COPY --from=build /opt/runnel /opt/runnel
COPY --from=build /env/ssl/cacert.pem /etc/ssl/certs/ca-certificates.crt
# A folder mounted on /models takes the bundled model's place.
COPY --from=build /opt/runnel/share/runnel/models /models
ENV PATH=/opt/runnel/bin:/usr/bin:/bin
USER 65532:65532
# 8000 is served only with `--http-listen 0.0.0.0:8000`.
EXPOSE 8000 8001 8002
ENTRYPOINT ["runnel", "serve", "--listen", "0.0.0.0:8001", "--metrics-listen", "0.0.0.0:8002"]
CMD ["/models"]
