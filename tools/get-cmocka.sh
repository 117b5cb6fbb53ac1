#!/bin/sh
# Unpacks the distribution's cmocka into the folder given, without root, on Debian and its kin.
set -eu
if ! command -v apt-get >/dev/null; then
  echo "The unit tests need cmocka. Install it with your system's package manager." >&2
  exit 1
fi
mkdir -p "$1/lists/partial"
cd "$1"
set -- -qq -o "Dir::State::Lists=$PWD/lists" -o "Dir::Cache=$PWD" -o "APT::Sandbox::User=$(id -un)"
apt-get "$@" update
apt-get "$@" download libcmocka0 libcmocka-dev
for package in *.deb; do dpkg-deb -x "$package" .; done
