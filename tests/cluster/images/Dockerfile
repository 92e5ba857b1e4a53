# Trainers' images for test_images.py. Build each of the targets debian, musl and settings.
ARG BASE=python:3.12-slim

# The first step is the same as in Muster's Dockerfile, so that its layer is reused.
FROM ${BASE} AS tools
RUN apt-get update -qq \
    && apt-get install -qq --yes --no-install-recommends gcc libc6-dev
RUN apt-get install -qq --yes --no-install-recommends musl-tools busybox-static
COPY *.c /src/
WORKDIR /out
RUN mkdir bin lib opt && cp /bin/busybox bin/sh && cp -L /lib/ld-musl-* lib \
    && musl-gcc -o bin/env /src/env.c \
    && musl-gcc -shared -fPIC -o opt/preload.so /src/preload.c

FROM ${BASE} AS without-python
RUN mkdir /out && cp -a /bin /etc /lib* /out && mkdir /out/usr && cp -a /usr/bin /usr/lib* /out/usr

FROM scratch AS debian
COPY --from=without-python /out /

FROM scratch AS musl
COPY --from=tools /out /

# Each of these would break a Python that took notice of it.
FROM musl AS settings
COPY --from=tools /out/opt/preload.so /opt/libc.so.6
COPY ld.so.preload /etc/
ENV LD_PRELOAD=/opt/preload.so LD_LIBRARY_PATH=/opt PYTHONHOME=/opt/conda
