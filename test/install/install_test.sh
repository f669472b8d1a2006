#!/usr/bin/env bash
# Installs the library, moves it, and builds clients outside the checkout in each way that the manual
# gives. It takes CXX, and NVCC if there is one, from the environment.
set -euo pipefail
root=$(cd "$(dirname "$0")/../.." && pwd)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"
unset CXXFLAGS MAKEFLAGS

# A repository of the files as they are now, which is gone by the time the installed copy is used.
mkdir source && cp -r "$root"/{CMakeLists.txt,Makefile,guide,make,mshadow_kv,test} source
git -C source init -q -b main && git -C source add .
git -C source -c user.name=test -c user.email=test@invalid commit -qm source
cp -r "$root"/test/install/{fetched,found,made} .
for client in fetched found made; do cp "$root/guide/start.cc" $client; done
mkdir found/guide && cp -r "$root/guide/recommender" found/guide && cp "$root/test/install/old.cc" found

prints_right() { diff <(sed -n 's|.*std::cout.*// ||p' "$root/guide/start.cc") <("$1"); }
imposes_nothing() { ! grep -E -- ' -W[a-km-z]|fast.math| -O' "$@"; }
cmake_client() {
  cmake -S "$1" -B "$1/build" -DCMAKE_EXPORT_COMPILE_COMMANDS=ON "${@:2}" >/dev/null
  cmake --build "$1/build" -j 2 >/dev/null
  prints_right "$1/build/start"
  imposes_nothing "$1/build/compile_commands.json"
}

cmake_client fetched -DMSHADOW_KV_URL="file://$work/source"
[ "$(grep -c '"file"' fetched/build/compile_commands.json)" = 1 ]
cmake --install fetched/build --prefix unwanted >/dev/null
[ ! -e unwanted ]

cmake -S source -B source/build >/dev/null
cmake --install source/build --prefix first >/dev/null
mv first moved && rm -rf source

cmake_client found -DCMAKE_PREFIX_PATH="$work/moved"
found/build/old
found/build/recommender --epochs 1 --save model | grep -q '^test RMSE'

export PKG_CONFIG_PATH=$work/moved/share/pkgconfig
pkg-config --atleast-version=0.1 mshadow_kv
make -C made -j 2 start ${NVCC:+start_gpu} >made.log
prints_right made/start
[ -z "${NVCC:-}" ] || prints_right made/start_gpu
imposes_nothing made.log
# shellcheck disable=SC2046
$CXX -std=c++17 made/start.cc $(pkg-config --cflags --libs mshadow_kv) -o start
prints_right ./start
echo "install_test: passed"
