# Node 22 and npm from conda-forge; pnpm and yarn in the version that a site pins.
ARG BASE
# The owner's extra certificates stay in this stage. py-rattler is conda's own installer library.
FROM $BASE AS fetch
RUN apt-get update && apt-get install --yes --no-install-recommends ca-certificates python3-venv
COPY ca-bundle.pem /tmp/
RUN cat /tmp/ca-bundle.pem >>/etc/ssl/certs/ca-certificates.crt
ENV SSL_CERT_FILE=/etc/ssl/certs/ca-certificates.crt PIP_CERT=/etc/ssl/certs/ca-certificates.crt
RUN python3 -m venv /fetch && /fetch/bin/pip install --only-binary :all: 'py-rattler>=0.20,<1'
RUN /fetch/bin/python -c "import asyncio, os, rattler, sys; \
here = rattler.VirtualPackage.detect(); \
found = asyncio.run(rattler.solve(['conda-forge'], sys.argv[1:], virtual_packages=here)); \
asyncio.run(rattler.install(found, '/opt/conda', show_progress=False)); \
os._exit(0)" nodejs=22

FROM $BASE
RUN apt-get update \
    && apt-get install --yes --no-install-recommends ca-certificates git tzdata \
    && rm -rf /var/lib/apt/lists/*
COPY --from=fetch /opt/conda /opt/conda
COPY package-manager /usr/local/bin/pnpm
RUN chmod 755 /usr/local/bin/pnpm && ln -s pnpm /usr/local/bin/yarn
ENV PATH=/usr/local/bin:/opt/conda/bin:$PATH DO_NOT_TRACK=1 NPM_CONFIG_UPDATE_NOTIFIER=false
