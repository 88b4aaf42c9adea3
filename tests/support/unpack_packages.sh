#!/usr/bin/env bash
# unpack_packages.sh FOLDER PACKAGE...
# Without root: fetch Debian packages and all that they need, unpack them in FOLDER/root, and put
# commands for ffmpeg, Chromium and g++ in FOLDER/bin.
set -euo pipefail
shopt -s nullglob
tools=$1 root=$1/root apt=$1/apt
shift

mkdir -p "$apt"/{lists,archives}/partial "$root" "$tools"/{bin,lib}
: >"$apt/status" # as if nothing were installed, for g++ needs a whole tree of headers and libraries
cat >"$apt/conf" <<CONF
Dir::State::lists "$apt/lists"; Dir::State::status "$apt/status"; Dir::Cache "$apt";
Debug::NoLocking "true"; APT::Install-Recommends "false";
#clear APT::Update::Post-Invoke; #clear APT::Update::Post-Invoke-Success;
CONF
apt-get -qq -c "$apt/conf" update
apt-get -qq -c "$apt/conf" install -y --download-only "$@"
for package in "$apt"/archives/*.deb; do dpkg-deb -x "$package" "$root"; done
rm -r "$apt"

# Links that were meant for / must stay inside the tree.
[ -e "$root/lib" ] || ln -s usr/lib "$root/lib"
[ -e "$root/lib64" ] || ln -s usr/lib64 "$root/lib64"
find "$root" -type l -lname '/*' -not -lname "$root/*" | while read -r link; do
    ln -sfn "$root$(readlink "$link")" "$link"
done

# The system's own libraries come first: above all its C library, which must match its loader.
known=$(/sbin/ldconfig -p | awk '{print $1}')
for library in "$root"/{,usr/}lib/*-linux-gnu*/{,blas/,lapack/,pulseaudio/}*.so*; do
    name=${library##*/}
    if [ -e "$library" ] && ! grep -qxF "$name" <<<"$known"; then ln -sf "$library" "$tools/lib/"; fi
done

# launcher NAME PROGRAM [ARGUMENT...]
launcher() {
    [ -x "$2" ] || return 0
    {
        echo '#!/usr/bin/env bash'
        printf 'export LD_LIBRARY_PATH=%q PATH=$PATH:%q\n' "$tools/lib" "$root/usr/bin"
        [ -d /etc/fonts ] || printf 'export FONTCONFIG_SYSROOT=%q\n' "$root"
        echo "exec $(printf '%q ' "${@:2}")\"\$@\""
    } >"$tools/bin/$1"
    chmod +x "$tools/bin/$1"
}
launcher ffmpeg "$root/usr/bin/ffmpeg"
launcher ffprobe "$root/usr/bin/ffprobe"
launcher chromium "$root/usr/lib/chromium/chromium"
launcher g++ "$root/usr/bin/g++" --sysroot="$root"
