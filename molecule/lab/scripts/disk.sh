#!/usr/bin/env bash
# Makes an ext4 image of a root, in a mount namespace of its own.
# Usage: disk.sh IMAGE LOWER
set -euo pipefail
image=$1 lower=$2
mkdir "$image.root"
mount -t overlay overlay -o "ro,lowerdir=$lower" "$image.root"
mke2fs -q -t ext4 -O ^has_journal,^metadata_csum -d "$image.root" "$image" 3G
