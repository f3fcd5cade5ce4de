#!/usr/bin/env bash
# Usage: install-node.sh head [PACKAGE...]
#        install-node.sh worker
# `ray up` runs this on each node. It installs into ~/.ssr-sweeps, and adds one line to ~/.bashrc.
set -euo pipefail
role=$1
shift
cd ~/.ssr-sweeps

# uv finds a suitable Python, or fetches one.
if [ ! -x tools/bin/uv ]; then
  python3 -m venv tools
  tools/bin/pip install --quiet --disable-pip-version-check uv
fi
uv=tools/bin/uv

if [ "$role" = head ]; then
  [ -x venv/bin/python ] || $uv venv --quiet --python '>=3.11,<3.15' venv
  $uv pip install --quiet --python venv --reinstall-package ssr-sweeps ./source "$@"
  mkdir -p versions
  venv/bin/python -c 'import sys; print(*sys.version_info[:2], sep=".")' >versions/python
  $uv pip freeze --quiet --python venv --exclude ssr-sweeps >versions/requirements.txt
else
  $uv venv --quiet --clear --python "$(cat versions/python)" venv
  $uv pip install --quiet --python venv --reinstall-package ssr-sweeps ./source -r versions/requirements.txt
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
