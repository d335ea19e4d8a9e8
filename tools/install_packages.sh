#!/bin/sh
# Installs those of the named Debian packages that are missing, and says which. Without apt it lists them.
set -eu

if ! command -v apt-get >/dev/null; then
  echo "This system has no apt. If the build fails, install its equivalents of these Debian packages:" >&2
  echo "  $*" >&2
  exit 0
fi

missing=
for package in "$@"; do
  dpkg-query -W -f '${db:Status-Status}\n' "$package" 2>/dev/null | grep -qx installed ||
    missing="$missing $package"
done
[ -n "$missing" ] || exit 0

as_root=
if [ "$(id -u)" != 0 ]; then
  if ! command -v sudo >/dev/null; then
    echo "Packages are missing. As root, run: apt-get install$missing" >&2
    exit 1
  fi
  as_root=sudo
fi

echo "Installing with apt:$missing"
# One unreachable source fails the update, though the others may well have what is needed.
$as_root apt-get update -qq || echo "apt-get update failed; going on with the lists that there are" >&2
# shellcheck disable=SC2086
$as_root env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends $missing
