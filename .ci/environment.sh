# What .ci/run and .ci/toolchains share: installing tools, and running the host tests with one compiler.
tools=${FP4_TOOLS:-$HOME/.cache/fp4-tools}

install_debian() {
  dpkg --status "$@" > /dev/null 2>&1 && return
  apt-get update -qq
  DEBIAN_FRONTEND=noninteractive apt-get install -y -qq "$@"
}

# install_conda NAME PACKAGE...: from conda-forge, into $tools/NAME.
install_conda() {
  local prefix=$tools/$1
  shift
  [[ -f $prefix/complete ]] && return
  micromamba create --yes --quiet --prefix "$prefix" --channel conda-forge "$@"
  touch "$prefix/complete"
}

# host_tests NAME COMPILER CMAKE_OPTION...: GoogleTest is built from Debian's sources, since it must match the compiler.
host_tests() {
  local folder=build/$1 compiler=$2
  shift 2
  cmake -S . -B "$folder" -G Ninja -DCMAKE_CXX_COMPILER="$compiler" -DFP4_BUILD_TESTS=ON -DFP4_WITH_CUDA=OFF \
    -DFP4_WARNINGS_AS_ERRORS=ON -DFETCHCONTENT_SOURCE_DIR_GOOGLETEST=/usr/src/googletest -DBUILD_GMOCK=OFF \
    -DCMAKE_CXX_SCAN_FOR_MODULES=OFF --no-warn-unused-cli "$@"
  cmake --build "$folder" --target host_tests -j 2
  ctest --test-dir "$folder" --label-regex host --output-on-failure -j 2
}

aarch64_tests() {
  host_tests aarch64 aarch64-linux-gnu-g++ -DCMAKE_SYSTEM_NAME=Linux -DCMAKE_SYSTEM_PROCESSOR=aarch64 -DCMAKE_CXX_FLAGS=-O2 \
    "-DCMAKE_CROSSCOMPILING_EMULATOR=qemu-aarch64;-L;/usr/aarch64-linux-gnu"
}
