# Builds the ROCm and vLLM recipes. Debian 12's glibc, 2.36, is the baseline of the `release` pins.
# The tool fetches the pinned SDK. Smoke tests need user namespaces, so run it with --privileged.
ARG BASE=debian:12
FROM ${BASE}
COPY rocm.packages /tmp/packages
RUN apt-get update \
    && xargs apt-get install -y --no-install-recommends </tmp/packages \
    && rm -rf /tmp/packages /var/lib/apt/lists/* \
    && useradd --create-home builder
USER builder
WORKDIR /home/builder
