ARG BASE=python:3.12-slim

FROM ${BASE} AS build
ENV PIP_NO_CACHE_DIR=1 PIP_DISABLE_PIP_VERSION_CHECK=1 PIP_ROOT_USER_ACTION=ignore
WORKDIR /src
COPY requirements/runtime.txt .
RUN python3 -m venv --without-pip /opt/muster \
    && python3 -m pip --python /opt/muster install --no-deps --requirement runtime.txt
COPY pyproject.toml README.md LICENSE ./
COPY sidecar sidecar
RUN python3 -m pip --python /opt/muster install --no-deps . \
    && python3 -m pip --python /opt/muster check \
    && python3 -m sidecar.wait_client.bundle > /opt/muster/muster-wait.py \
    && chmod 755 /opt/muster/muster-wait.py

# The small Python that the sidecar gives to the trainer's containers.
FROM ${BASE} AS runtime
RUN apt-get update -qq \
    && apt-get install -qq --yes --no-install-recommends gcc libc6-dev
COPY tools/runtime /src
COPY --from=build /opt/muster/muster-wait.py /src/
# The last steps try it. If the runtime does not work, `--on-timeout fail` fails the build.
RUN python3 /src/build.py /src/muster-wait.py /out \
    && mkdir /tmp/try /tmp/try-runtime && /out/provide /tmp/try \
    && /tmp/try/wait --on-timeout fail --help > /dev/null

FROM ${BASE}
# `make generate` copies this from sidecar/__init__.py.
ARG VERSION=0.3.0
LABEL org.opencontainers.image.title="Muster" \
      org.opencontainers.image.version="${VERSION}" \
      org.opencontainers.image.licenses="Apache-2.0"
# The official Python images ship the standard library without bytecode, and on a read-only root
# every start would compile it again. pip has already compiled the rest.
RUN python3 -m compileall -q -x '/(site-packages|test|lib2to3|idlelib|tkinter|turtledemo)/' \
    "$(python3 -c 'import sysconfig; print(sysconfig.get_path("stdlib"))')"
COPY --from=build /opt/muster /opt/muster
COPY --from=runtime /out /opt/muster
ENV PATH=/opt/muster/bin:$PATH
USER 65532:65532
EXPOSE 7411
ENTRYPOINT ["muster"]
CMD ["serve"]
