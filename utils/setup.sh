# Source this to get the checkout's .venv first on PATH, made or updated if need be.
# ASMLID_EXTRAS=dev,encoder adds extras of pyproject.toml. They stay installed from then on.

_asmlid_python() {
  local python
  for python in python3 python3.{11..20} python; do
    if "$python" -I -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null; then
      echo "$python"
      return
    fi
  done
  echo "asmlid: error: needs Python 3.11 or later on PATH" >&2
  return 1
}

# The functions below run in the root of the checkout.

# The extras installed so far, and any new ones.
_asmlid_extras() {
  local extras="" extra wanted=${ASMLID_EXTRAS:-}
  [[ -f .venv/asmlid-extras ]] && extras=$(<.venv/asmlid-extras)
  for extra in ${wanted//,/ }; do
    [[ ,$extras, == *,$extra,* ]] || extras+=${extras:+,}$extra
  done
  echo "$extras"
}

_asmlid_stamp() {
  printf '%s\n' "$PWD" "$(_asmlid_extras)" "$(<requirements.txt)" "$(<pyproject.toml)"
}

_asmlid_is_current() {
  [[ -x .venv/bin/python && -f .venv/asmlid-stamp && $(<.venv/asmlid-stamp) == "$(_asmlid_stamp)" ]]
}

_asmlid_install() {
  local python extras stamp package quiet=--quiet
  python=$(_asmlid_python) || return
  # The lock belongs to the open file, so it outlives this Python and ends with the calling subshell.
  exec 9>.venv.lock || return
  "$python" -I -c 'import fcntl; fcntl.flock(9, fcntl.LOCK_EX)' || return
  _asmlid_is_current && return

  extras=$(_asmlid_extras)
  stamp=$(_asmlid_stamp)
  echo "Installing asmlid${extras:+[$extras]} and its dependencies into $PWD/.venv ..."
  rm -f .venv/asmlid-stamp
  # A venv's scripts hold its absolute path, so one that was moved or copied is made anew.
  if ! [[ -x .venv/bin/python && -f .venv/bin/pip && $(<.venv/bin/pip) == *[\!\"\'\ ]"$PWD/.venv/bin/python"* ]]; then
    "$python" -I -m venv --clear "$PWD/.venv" || return
  fi
  # pip would take a package that it was killed in the middle of for a whole one.
  for package in .venv/lib/python*/site-packages/*.dist-info; do
    [[ -f $package/INSTALLER ]] || rm -rf "$package"
  done
  [[ -t 2 ]] && quiet=""
  .venv/bin/python -m pip install $quiet --disable-pip-version-check --editable ".${extras:+[$extras]}" || return
  # pip's own script would let the shell interpret these characters of the path.
  if [[ $PWD == *[\$\`\"\'\\]* ]]; then
    printf '#!/usr/bin/env bash\nexec %q -P -m asmlid "$@"\n' "$PWD/.venv/bin/python" >.venv/bin/asmlid || return
  fi
  # pip compiles no editable package, and where Python may not write bytecode each step would do so anew.
  .venv/bin/python -m compileall -qq src/asmlid src/asmlid/{local,steps_py,utils}/ || true
  echo "$extras" >.venv/asmlid-extras && echo "$stamp" >.venv/asmlid-stamp
}

_asmlid_setup() {
  local root
  root=$(CDPATH='' cd -P -- "$(dirname -- "${BASH_SOURCE[0]}")/.." && pwd) || return
  # An installed package has no pyproject.toml, and already has an environment.
  [[ -f $root/pyproject.toml ]] || return 0
  (cd "$root" && { _asmlid_is_current || _asmlid_install; }) >&2 || return
  export PATH=$root/.venv/bin:$PATH
}

_asmlid_setup
