# The Makefile includes this below its first target and GO_TEST. Paths are from the repository's root.
PYTHON_TOOLS := .tools/python/bin
# libprotobuf has protoc, and grpcio brings its plugin for gRPC.
PYTHON_PACKAGES := python=3.12 grpcio=1.80.0 protobuf=6.33.5 libprotobuf=6.33.5 types-protobuf=7.34.1.20260518 mypy=1.20.0 ruff=0.16.9

.PHONY: python test-python

# It compiles the folder proto of a release's archive, with the command in docs/api.md.
python: $(PYTHON_TOOLS)/protoc
	rm -rf deploy/python/proto deploy/python/gen && mkdir deploy/python/gen
	sh deploy/release.sh --proto deploy/python/proto
	cd deploy/python && $(abspath $(PYTHON_TOOLS))/protoc -I proto --python_out=gen --pyi_out=gen --grpc_out=gen \
		--plugin=protoc-gen-grpc=$(abspath $(PYTHON_TOOLS))/grpc_python_plugin $$(find proto -name '*.proto')

test-python: python | deps
	cd deploy/python && $(abspath $(PYTHON_TOOLS))/ruff check && $(abspath $(PYTHON_TOOLS))/ruff format --diff
	cd deploy/python && $(abspath $(PYTHON_TOOLS))/mypy
	$(GO_TEST) -tags python ./e2e/python

$(PYTHON_TOOLS)/protoc:
	micromamba create --yes --quiet --prefix $(abspath .tools/python) --override-channels --channel conda-forge $(PYTHON_PACKAGES)
