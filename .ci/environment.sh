# What .ci/run, .ci/tidy and .ci/toolchains share: installing tools, and testing with one compiler.
tools=${FP4_TOOLS:-$HOME/.cache/fp4-tools}
new_cuda=$tools/cuda13.5/nvidia/cu13
simulator=../shared/ptxsim/run
export CMAKE_GENERATOR=Ninja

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

# NVIDIA's own packages of nvcc 13.5, into $new_cuda. They lack the names that a linker looks for.
install_new_cuda() {
  [[ -f $new_cuda/complete ]] && return
  python3 -m pip install --quiet --upgrade --target "$tools/cuda13.5" nvidia-cuda-cccl \
    nvidia-cuda-{nvcc,runtime,nvrtc,cuobjdump,nvdisasm}'==13.5.*'
  ln -sfn lib "$new_cuda/lib64"
  for library in cudart nvrtc; do ln -sf "lib$library.so.13" "$new_cuda/lib/lib$library.so"; done
  touch "$new_cuda/complete"
}

# configure_host NAME COMPILER CMAKE_OPTION...: GoogleTest is built from Debian's sources, since it must match the compiler.
configure_host() {
  cmake -S . -B "build/$1" -DCMAKE_CXX_COMPILER="$2" -DFP4_BUILD_TESTS=ON -DFP4_ALL_TESTS=ON -DFP4_WITH_CUDA=OFF \
    -DFP4_WARNINGS_AS_ERRORS=ON -DFETCHCONTENT_SOURCE_DIR_GOOGLETEST=/usr/src/googletest -DBUILD_GMOCK=OFF \
    --no-warn-unused-cli "${@:3}"
}

configure_aarch64() {
  configure_host aarch64 clang++-22 -DCMAKE_CXX_COMPILER_TARGET=aarch64-linux-gnu -DCMAKE_C_COMPILER=aarch64-linux-gnu-gcc \
    -DCMAKE_SYSTEM_NAME=Linux -DCMAKE_SYSTEM_PROCESSOR=aarch64 -DCMAKE_CXX_FLAGS=-O1 \
    "-DCMAKE_CROSSCOMPILING_EMULATOR=qemu-aarch64;-L;/usr/aarch64-linux-gnu"
}

# simulate ARCH FOLDER: the device tests of a build that have code for that target, none of which may skip.
simulate() {
  "$simulator" --arch "$1" ctest --test-dir "$2" --label-regex "sm_$1" --no-tests=error --output-on-failure -j 2 | tee build/device.log
  ! grep -q Skipped build/device.log
}
