#!/usr/bin/env bash
# Usage: install-node.sh head [PACKAGE...]
#        install-node.sh worker
# `ray up` runs this on each node. It installs into ~/.ssr-sweeps, and adds one line to ~/.bashrc.
set -euo pipefail
role=$1
shift
cd ~/.ssr-sweeps

# Nodes that share a home take turns, if it has locks.
exec 9>>lock
flock 9 2>/dev/null || true

# What a node should have: the head's versions, and this source.
wanted() {
  find versions source -type f -not -path '*/__pycache__/*' -print0 | LC_ALL=C sort -z | xargs -0 cat | cksum
}
# On a shared home, this is the environment that the head runs from.
if [ "$role" = worker ] && [ "$(cat venv/installed 2>/dev/null)" = "$(wanted)" ]; then
  exit
fi

# uv finds a suitable Python, or fetches one.
if [ ! -x tools/bin/uv ]; then
  python3 -m venv tools
  tools/bin/pip install --quiet --disable-pip-version-check uv
fi
uv=tools/bin/uv

# uv reads none of pip's settings, so it is told where pip finds packages.
pip_settings=$(tools/bin/pip config list)
pip_setting() {
  for section in :env: install global; do
    sed -n "s/^$section\.$1='\(.*\)'\$/\1/p" <<<"$pip_settings"
  done | sed 's/\\n/ /g; s/^ *//; 2,$d'
}
for names in index-url=UV_INDEX_URL extra-index-url=UV_EXTRA_INDEX_URL trusted-host=UV_INSECURE_HOST \
  cert=SSL_CERT_FILE proxy=ALL_PROXY; do
  value=$(pip_setting "${names%=*}")
  [ -z "$value" ] || printenv "${names#*=}" >/dev/null || export "${names#*=}=$value"
done
install=(pip install --quiet --python venv --reinstall-package ssr-sweeps ./source)
for place in $(pip_setting find-links); do install+=(--find-links "$place"); done
case $(pip_setting no-index) in 1 | [Tt]rue | yes | on) install+=(--no-index) ;; esac

# The environment may be in use, so it is made afresh only for another Python.
environment_of() {
  [ -d "venv/lib/python$1" ] || $uv venv --quiet --clear --python "$1" venv
}

if [ "$role" = head ]; then
  environment_of 3.14
  $uv "${install[@]}" "$@"
  mkdir -p versions
  venv/bin/python -c 'import sys; print(*sys.version_info[:2], sep=".")' >versions/python
  $uv pip freeze --quiet --python venv --exclude ssr-sweeps >versions/requirements.txt
else
  environment_of "$(cat versions/python)"
  $uv "${install[@]}" -r versions/requirements.txt
fi

# Compile the solver now, so that a node's workers do not all do it at once.
venv/bin/python -c 'import ssrmodels; ssrmodels.warm_up()'

# Only these two commands join the PATH, so `python` keeps its meaning.
mkdir -p bin
ln -sf ../venv/bin/ray ../venv/bin/sweeps bin/
cat >environment <<'END'
export PATH="$HOME/.ssr-sweeps/bin:$PATH"
export RAY_AUTH_MODE=token RAY_USAGE_STATS_ENABLED=0
# Python's patch releases read each other's pickles.
export RAY_DEFAULT_PYTHON_VERSION_MATCH_LEVEL=minor
END
line='[ ! -f ~/.ssr-sweeps/environment ] || . ~/.ssr-sweeps/environment'
grep -qsxF "$line" ~/.bashrc || printf '\n%s\n' "$line" >>~/.bashrc
wanted >venv/installed
