# shellcheck shell=bash disable=SC2154  # Variables are shared with ./run and portable.sh.
# ./run wheel: makes manylinux wheels, which need nothing of the machine but glibc and libstdc++.

# The last one's wheel uses the stable ABI, and so serves every later Python too.
wheel_pythons=(3.10 3.11 3.12)
wheel_platform=manylinux_2_28_$(uname -m)

# conda_packages NAME PACKAGE...: prints the prefix of an environment that has them.
conda_packages() {
  local prefix
  prefix=$(environment_prefix "$1")
  make_environment "$prefix" "$(printf 'channels: [conda-forge, nodefaults]\ndependencies:\n' &&
    printf '  - %s\n' "${@:2}")" "The wheel's tools" && echo "$prefix"
}

# The wheel must use the machine's C++ runtime, so that its libraries can catch each other's
# exceptions. As on manylinux itself, what the oldest runtime lacks is linked in from an archive.
use_oldest_runtime() {
  local folder=$root/.build/oldest-runtime oldest
  oldest=$(conda_packages oldest-runtime lib{stdcxx,gcc}-ng=7.5)/lib
  mkdir -p "$folder"
  echo "INPUT(\"$oldest/libstdc++.so.6\" -l:libstdc++.a)" >"$folder/libstdc++.so"
  echo "INPUT(\"$oldest/libgcc_s.so.1\" -lgcc)" >"$folder/libgcc_s.so"
  # conda-forge's compiler would give each file a run path into its own environment.
  sed -E 's/%\{!static:-rpath [^}]*\}//' "$($CC -print-file-name=specs)" >"$folder/specs"
  export LDFLAGS="-specs=${folder@Q}/specs -L${folder@Q} -s"
}

# These licences ask to go with every copy.
add_licences() {
  local package cached
  cp -r "$slim_ffmpeg/share/slim-ffmpeg" "$1"
  for package in cli11 libhwy libpng nanobind nlohmann_json; do
    cached=$(python3 -c 'import json, sys; print(json.load(sys.stdin)["link"]["source"])' \
      <"$portable"/conda-meta/"$package"-[0-9]*.json)
    cp -r "$cached/info/licenses" "$1/$package"
  done
}

# build_wheel PYTHON FOLDER: that Python must have meson-python and nanobind.
build_wheel() (
  # pip gives the packages of its build through this variable, and they are for that Python alone.
  local python=$1 packages=${PYTHONPATH:-} work
  unset PYTHONPATH
  make_slim_ffmpeg
  use_portable_tools
  use_oldest_runtime
  prepend PKG_CONFIG_PATH "$slim_ffmpeg/lib/pkgconfig"
  work=$(mktemp -d "$root/.build/wheel-XXXXXX")
  trap 'rm -rf "$work"' EXIT
  say "building a wheel for $("$python" --version)"
  (cd "$root" && PYTHONPATH=$packages "$python" scripts/wheel_backend.py "$work")
  LD_LIBRARY_PATH=$portable/lib auditwheel repair --plat "$wheel_platform" --only-plat \
    --wheel-dir "$work/repaired" "$work"/*.whl
  wheel unpack --dest "$work/unpacked" "$work"/repaired/*.whl
  add_licences "$work"/unpacked/*/*.dist-info/licenses
  mkdir -p "$2"
  wheel pack --dest-dir "$2" "$work"/unpacked/*
)

# try_wheel PYTHON FOLDER: installs what fits that Python, and uses it with nothing else in reach.
try_wheel() (
  local work
  work=$(mktemp -d)
  trap 'rm -rf "$work"' EXIT
  "$1" -m venv "$work"
  "$work/bin/pip" install --quiet --no-index --find-links "$2" cudaipc
  env -i PATH="$work/bin" "$work/bin/python" "$root/tests/install/wheel_user.py" \
    "$root/tests/support/data/av1.mkv"
)

make_wheels() {
  mkdir -p "$root/.build"
  if [[ ${1:-} == --for ]]; then
    (($# == 3)) || misuse "--for takes a Python and a folder"
    build_wheel "$2" "$3"
    return
  fi
  local version python versions=("$@")
  (($# > 0)) || versions=("${wheel_pythons[@]}")
  for version in "${versions[@]}"; do
    [[ " ${wheel_pythons[*]} " == *" $version "* ]] ||
      misuse "there are wheels for Python ${wheel_pythons[*]}, not for ${version@Q}"
  done
  for version in "${versions[@]}"; do
    python=$(conda_packages "python-$version" "python=$version" meson-python nanobind)/bin/python
    build_wheel "$python" "$root/dist"
    try_wheel "$python" "$root/dist"
  done
  say "the wheels are in $root/dist"
}
