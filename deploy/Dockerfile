# Build from the repository's root: docker build -f deploy/Dockerfile .
FROM python:3.11-slim AS build
COPY . /source
RUN python -m venv /opt/deskstream && /opt/deskstream/bin/pip install --no-cache-dir /source

FROM python:3.11-slim
COPY --from=build /opt/deskstream /opt/deskstream
RUN useradd --create-home --uid 10001 deskstream && install -d -o deskstream /models
USER 10001
WORKDIR /home/deskstream
ENV PATH=/opt/deskstream/bin:$PATH
ENTRYPOINT ["deskstream"]
CMD ["--help"]
