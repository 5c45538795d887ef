#!/bin/sh
# Installs those of the Debian packages for Qt and OpenGL that are missing.
# Usage: install-system-packages.sh PYTHON [FURTHER PACKAGE ...]
set -eu
command -v apt-get >/dev/null || exit 0

python=$1
shift
wanted="$* fonts-dejavu-core libdbus-1-3 libegl1 libfontconfig1 libgl1 libgl1-mesa-dri
    libglib2.0-0 libglx-mesa0 libice6 libsm6 libxcb-cursor0 libxcb-icccm4 libxcb-image0
    libxcb-keysyms1 libxcb-randr0 libxcb-render-util0 libxcb-shape0 libxcb-xinerama0
    libxkbcommon-x11-0"
"$python" -c "import ensurepip" 2>/dev/null || wanted="$wanted python3-venv"

# A package also counts under the names that it provides: releases rename libraries.
# shellcheck disable=SC2016
installed=$(dpkg-query -W -f '${db:Status-Status} ${Package} ${Provides}\n' |
    grep '^installed' | tr ', ' '\n\n')
missing=""
for package in $wanted; do
    echo "$installed" | grep -qxF "$package" || missing="$missing $package"
done
[ -n "$missing" ] || exit 0

echo "Installing system packages with apt-get:$missing"
sudo=sudo
[ "$(id -u)" -ne 0 ] || sudo=""
$sudo apt-get update -qq
# shellcheck disable=SC2086
$sudo env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends $missing
