ARG BASE
FROM $BASE
RUN apt-get update \
    && apt-get install --yes --no-install-recommends hugo tzdata \
    && rm -rf /var/lib/apt/lists/*
