# From the repository's root: docker build -f deploy/Dockerfile -t reverie:0.3.0 .
FROM python:3.11-slim-bookworm AS build
RUN pip install --no-cache-dir uv==0.14.0
WORKDIR /source
COPY . .
RUN UV_PROJECT_ENVIRONMENT=/opt/reverie uv sync --frozen --no-dev --extra kafka --no-editable --no-cache --compile-bytecode

FROM python:3.11-slim-bookworm
RUN useradd --uid 10001 --user-group --create-home reverie \
    && install -d -o reverie -g reverie -m 700 /data
COPY --from=build /opt/reverie /opt/reverie
COPY --chmod=755 deploy/reverie-node /opt/reverie/bin/
# Compiled kernels depend on the processor, so they are made on the first start and kept on the volume.
ENV PATH=/opt/reverie/bin:$PATH \
    REVERIE_DATA_DIR=/data \
    NUMBA_CACHE_DIR=/data/compiled \
    PYTHONUNBUFFERED=1
USER 10001:10001
WORKDIR /home/reverie
VOLUME /data
EXPOSE 7878
CMD ["reverie", "serve"]
