#!/bin/sh
# base.sh DIR makes a minimal Debian system in DIR, from the mirror that this machine's apt uses.
set -eu
root=$1

# shellcheck disable=SC2016 # apt expands this.
mirror=$(apt-get indextargets --format '$(REPO_URI)' 'Label: Debian' 'Identifier: Packages' | head -n 1)
rm -rf "$root"
debootstrap --variant=minbase trixie "$root" "${mirror:?apt knows no Debian mirror: run apt-get update}"
