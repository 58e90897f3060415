# Builds the Adreno and CPU recipes, as any user and with no privileges.
ARG BASE=debian:12
FROM ${BASE}
COPY cross.packages /tmp/packages
RUN apt-get update \
    && xargs apt-get install -y --no-install-recommends </tmp/packages \
    && rm -rf /tmp/packages /var/lib/apt/lists/* \
    && useradd --create-home builder
USER builder
WORKDIR /home/builder
