# Builds the Adreno and CPU recipes, as any user and with no privileges.
ARG BASE=debian:12
FROM ${BASE}
# The devcontainer sets it, so that `cargo xtask test` can install its tools.
ARG WITH_SUDO=
COPY cross.packages /tmp/packages
RUN apt-get update \
    && xargs apt-get install -y --no-install-recommends ${WITH_SUDO:+sudo} </tmp/packages \
    && rm -rf /tmp/packages /var/lib/apt/lists/* \
    && useradd --create-home builder \
    && if [ -n "$WITH_SUDO" ]; then echo 'builder ALL=(ALL) NOPASSWD: ALL' >/etc/sudoers.d/builder; fi
USER builder
WORKDIR /home/builder
