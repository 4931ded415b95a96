# A current Hugo from conda-forge, with Go for modules, Dart Sass, and Node for PostCSS.
ARG BASE
FROM $BASE AS fetch
COPY ca-bundle.pem fetch-conda /tmp/
RUN sh /tmp/fetch-conda hugo go-nocgo dart-sass nodejs=22

FROM $BASE
RUN apt-get update \
    && apt-get install --yes --no-install-recommends ca-certificates git tzdata \
    && rm -rf /var/lib/apt/lists/*
COPY --from=fetch /opt/conda /opt/conda
ENV PATH=/opt/conda/bin:$PATH DO_NOT_TRACK=1 NPM_CONFIG_UPDATE_NOTIFIER=false
