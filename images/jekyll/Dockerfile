# Debian's Jekyll with the usual plugins, and what `bundle install` needs for any other gem.
# generators/jekyll.toml lists these gems too.
ARG BASE
FROM $BASE
RUN apt-get update \
    && apt-get install --yes --no-install-recommends \
        ca-certificates g++ git make ruby-bundler ruby-dev tzdata jekyll jekyll-theme-minima \
        ruby-jekyll-archives ruby-jekyll-feed ruby-jekyll-gist ruby-jekyll-include-cache \
        ruby-jekyll-paginate ruby-jekyll-redirect-from ruby-jekyll-seo-tag ruby-jekyll-sitemap \
    && rm -rf /var/lib/apt/lists/*
