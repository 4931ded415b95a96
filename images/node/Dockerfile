# Node 22 and npm from conda-forge; pnpm and yarn in the version that a site pins.
ARG BASE
FROM $BASE AS fetch
COPY ca-bundle.pem fetch-conda /tmp/
RUN sh /tmp/fetch-conda nodejs=22

FROM $BASE
RUN apt-get update \
    && apt-get install --yes --no-install-recommends ca-certificates git tzdata \
    && rm -rf /var/lib/apt/lists/*
COPY --from=fetch /opt/conda /opt/conda
COPY package-manager /usr/local/bin/pnpm
RUN chmod 755 /usr/local/bin/pnpm && ln -s pnpm /usr/local/bin/yarn
ENV PATH=/usr/local/bin:/opt/conda/bin:$PATH DO_NOT_TRACK=1 NPM_CONFIG_UPDATE_NOTIFIER=false
