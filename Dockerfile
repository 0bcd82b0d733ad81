FROM python:3.13-slim AS build
WORKDIR /src
COPY . .
RUN python -m venv --without-pip /opt/afterlog \
    && python -m pip --python /opt/afterlog install --no-cache-dir --constraint constraints.txt '.[postgres,redis]'

FROM python:3.13-slim
# A new volume takes its owner and mode from /data.
RUN groupadd --gid 10001 afterlog \
    && useradd --uid 10001 --gid afterlog --no-create-home --home-dir /data afterlog \
    && install --directory --owner afterlog --group afterlog --mode 0700 /data
COPY --from=build /opt/afterlog /opt/afterlog
ENV PATH=/opt/afterlog/bin:$PATH AFTERLOG_HOME=/data PYTHONUNBUFFERED=1
# By number, so that an orchestrator can tell that it is not root.
USER 10001:10001
WORKDIR /data
VOLUME /data
EXPOSE 8000
# Not urllib, which would send the request to HTTP_PROXY.
HEALTHCHECK --interval=10s --timeout=5s --start-period=60s \
    CMD ["python", "-c", "import http.client, sys; c = http.client.HTTPConnection('127.0.0.1', 8000); c.request('GET', '/healthz'); sys.exit(c.getresponse().status != 200)"]
# No shell in between, so SIGTERM reaches Afterlog.
ENTRYPOINT ["afterlog"]
CMD ["up", "--host", "0.0.0.0"]
