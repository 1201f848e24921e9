#!/usr/bin/env bash
# Puts redis-server into the virtual environment $1: the machine's own, or else conda-forge's or Debian's.
set -euo pipefail
environment=$(cd "$1" && pwd)

if ! server=$(command -v redis-server); then
  if conda=$(command -v micromamba || command -v mamba || command -v conda); then
    "$conda" create --yes --quiet --prefix "$environment/redis" --channel conda-forge redis-server
    server=$environment/redis/bin/redis-server
  elif [ "$(id -u)" = 0 ] && command -v apt-get > /dev/null; then
    apt-get update -qq
    apt-get install -y -qq redis-server
    server=$(command -v redis-server)
  else
    echo "Install redis-server to run the tests of Redis. Until then they are skipped." >&2
    exit 0
  fi
fi
ln -sf "$server" "$environment/bin/redis-server"
