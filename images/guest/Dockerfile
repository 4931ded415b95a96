# Fumehood's own guests. `fumehood setup` supplies BASE and the code.
ARG BASE
FROM $BASE
RUN apt-get update \
    && apt-get install --yes --no-install-recommends \
        python3 python3-babel python3-dateutil python3-seccomp python3-yaml \
    && rm -rf /var/lib/apt/lists/*
COPY code /opt/fumehood
RUN python3 -m compileall -q /opt/fumehood \
    && mkdir /site /keep && mkdir -m 1777 /keep/0 /keep/1 /keep/2 /keep/3
ENV PYTHONPATH=/opt/fumehood PYTHONUTF8=1
