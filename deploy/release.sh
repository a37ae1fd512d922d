#!/bin/sh
# Writes an archive to dist/ for each OS/ARCH that is named, and their checksums.
# The version is the one that Go gives the commit: its tag, or else a pseudo-version.
# `release.sh --proto DIR` writes only the archives' folder proto, as DIR.
set -eu
root=$(cd "$(dirname "$0")/.." && pwd)

# export_proto DIR puts the protos and their imports under one root. google/protobuf comes with protoc.
export_proto() {
	mkdir -p "$1"
	cp -R "$root/proto/sallyport" "$root/proto/third_party/buf" "$1"
	# protovalidate has the same licence as Sallyport, and its file names who holds the copyright.
	cp "$root/LICENSE" "$1/sallyport"
	cp "$root/LICENSE" "$1/buf/validate"
}

if [ "${1:-}" = --proto ]; then
	export_proto "${2:?name the folder to write}"
	exit
fi

cd "$root"
rm -rf dist
mkdir -p dist/completions

build() { CGO_ENABLED=0 go build -buildvcs=true -trimpath -ldflags=-s -o "$1" ./services/cmd/sallyport; }

build dist/sallyport
version=$(go version -m dist/sallyport | awk '$1 == "mod" { print $3 }')
for shell in bash zsh fish powershell; do dist/sallyport completion $shell >dist/completions/sallyport.$shell; done

for platform; do
	name=sallyport-$version-${platform%/*}-${platform#*/}
	mkdir "dist/$name"
	(export GOOS="${platform%/*}" GOARCH="${platform#*/}" && build "dist/$name/")
	cp -R LICENSE README.md docs dist/completions "dist/$name"
	export_proto "dist/$name/proto"
	tar -czf "dist/$name.tar.gz" -C dist "$name"
	rm -r "dist/$name"
done

cd dist
rm -r sallyport completions
sha256sum -- *.tar.gz >SHA256SUMS
cat SHA256SUMS
