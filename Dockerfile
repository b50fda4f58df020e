# The CI image. docs/development.md says how to build and run it.
ARG BASE=debian:bookworm-slim
ARG MICROMAMBA=mambaorg/micromamba:2

# Debian has no free-threaded Python, so ci/toolchain.sh fetches conda-forge's with this one program.
FROM ${MICROMAMBA} AS micromamba

FROM ${BASE}
RUN apt-get update \
    && apt-get install --yes --no-install-recommends build-essential ca-certificates curl git openssl \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --create-home --uid 1000 ftgo \
    && install --directory --owner ftgo --group ftgo /ftgo /ftgo/ci
COPY --from=micromamba /bin/micromamba /usr/local/bin/micromamba
USER ftgo
WORKDIR /ftgo

# The version that the tests run on. The static checks need 3.14t either way.
ARG PYTHON=3.13
ENV FTGO_PYTHON=${PYTHON} LANG=C.UTF-8

# The interpreters come before the source, so that an edit does not fetch them again.
COPY --chown=ftgo:ftgo ci/toolchain.sh ci/
RUN bash -c 'source ci/toolchain.sh; need_python "$FTGO_PYTHON"; need_python 3.14; rm -rf "$TOOLCHAIN/micromamba"'

COPY --chown=ftgo:ftgo . .
RUN PIP_NO_CACHE_DIR=1 bash -c 'source ci/toolchain.sh; use_python "$FTGO_PYTHON" test; use_python 3.14 test lint atomics'

CMD ["ci/test"]
