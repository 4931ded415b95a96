# Fumehood itself, for the server and the broker. The context is the repository's root.
ARG BASE=debian:bookworm-slim

FROM $BASE AS runtime
RUN apt-get update \
    && apt-get install --yes --no-install-recommends ca-certificates libseccomp2 python3 \
    && rm -rf /var/lib/apt/lists/*

FROM runtime AS install
RUN apt-get update \
    && apt-get install --yes --no-install-recommends python3-pip python3-venv \
    && python3 -m venv --without-pip /opt/fumehood
WORKDIR /source
# ca-bundle.crt is optional: certificates that pip is to trust, as behind a company's proxy.
COPY constraints.txt pyproject.toml ca-bundle.cr[t] ./
RUN [ ! -f ca-bundle.crt ] || cat ca-bundle.crt >>/etc/ssl/certs/ca-certificates.crt
ENV PIP_CERT=/etc/ssl/certs/ca-certificates.crt PIP_NO_CACHE_DIR=1
# Extras of pyproject.toml, with commas between them.
ARG EXTRAS=
# The dependencies come first, so that a change to the code does not fetch them again.
RUN python3 -c 'import sys, tomllib; \
project = tomllib.load(open("pyproject.toml", "rb"))["project"]; \
extras = (project["optional-dependencies"][name] for name in sys.argv[1].split(",") if name); \
print(*sum(extras, project["dependencies"]), sep="\n")' "$EXTRAS" >requirements.txt \
    && pip --python /opt/fumehood install --constraint constraints.txt --requirement requirements.txt
COPY . .
RUN pip --python /opt/fumehood install --no-deps .

FROM runtime
COPY --from=install /opt/fumehood /opt/fumehood
ENV PATH=/opt/fumehood/bin:$PATH PYTHONUTF8=1
USER 65534:65534
ENTRYPOINT ["fumehood"]
