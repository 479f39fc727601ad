# From the repository's root: docker build -f deploy/Dockerfile -t recsys .
FROM python:3.11-bookworm AS build
# Otherwise hnswlib is compiled for the build machine's CPU.
ENV HNSWLIB_NO_NATIVE=1
COPY . /src
RUN python -m venv /opt/recsys \
    && /opt/recsys/bin/pip install --no-cache-dir -c /src/constraints.txt /src

FROM python:3.11-slim-bookworm
COPY --from=build /opt/recsys /opt/recsys
RUN install -d -o 10001 -g 10001 /run/recsys /var/lib/recsys
ENV PATH=/opt/recsys/bin:$PATH \
    RECSYS_BUNDLE=/srv/recsys/bundle \
    RECSYS_LISTEN=unix:/run/recsys/recsys.sock \
    RECSYS_HEALTH_LISTEN=unix:/run/recsys/health.sock \
    RECSYS_STATE=/var/lib/recsys/state \
    NUMBA_CACHE_DIR=/var/lib/recsys/kernels
USER 10001:10001
# /tmp is for temporary files when the root is read-only.
VOLUME ["/run/recsys", "/var/lib/recsys", "/tmp"]
# It asks at RECSYS_HEALTH_LISTEN, which has no TLS whatever RECSYS_LISTEN has.
HEALTHCHECK --start-period=4m CMD ["recsys", "health"]
ENTRYPOINT ["recsys"]
CMD ["serve"]
