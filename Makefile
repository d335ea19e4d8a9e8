# The front door to CMake, the tests and the tools. Each target first installs what it needs.
#
#   make run        a three-node cluster on localhost:9092     ARGS="--nodes 1"
#   make build      build/skidway, optimised
#   make test       unit, simulation and system tests          ARGS="-k pipeline" goes to pytest
#   make lint       formatters' checks, clang-tidy, mypy       FILES="src/log/log.cc" limits the C++
#   make format     rewrites the sources in the project's style
#   make sanitize   the tests under ASan and UBSan, and the order pipeline under TSan
#   make conformance the system tests with clients in Go       ARGS goes to pytest
#   make bench      measures skidway beside Kafka              ROWS="produce small" ARGS=--quick
#   make simulate   the simulator on fresh seeds               ARGS="--minutes 45"
#   make plant-bugs shows that the simulator finds bugs
#   make soak       real nodes under faults, as root           ARGS="--minutes 30 --broker kafka"
#   make strain     real nodes on busy cores, or slow syncs    ARGS=cores or ARGS=syncs
#   make sites      two sites whose link is cut, as root       ARGS="--round-trip-ms 100"
#   make upgrade    a rolling upgrade under load               FROM=<commit> ARGS=--and-back
#   make install    into $(DESTDIR)$(PREFIX)/bin
#   make clean      removes the build folders

PREFIX ?= /usr/local

BUILD_PACKAGES := g++ cmake ninja-build ccache mold python3 libabsl-dev libcli11-dev libdeflate-dev \
  libfmt-dev libisal-dev liblz4-dev libmimalloc-dev libre2-dev libsnappy-dev libspdlog-dev \
  libssl-dev libxxhash-dev libzstd-dev nlohmann-json3-dev pkgconf libcpp-httplib-dev libjose-dev libjansson-dev
TEST_BUILD_PACKAGES := libgtest-dev libgmock-dev librapidcheck-dev librdkafka-dev
LINT_PACKAGES := clang-format-19 clang-tidy-19

CACHE := $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/skidway
VENV := $(CACHE)/venv-$(shell sha256sum tests/requirements.txt | cut -c1-12)
JARS := $(CACHE)/kafka-$(shell sed -n 's|.*<kafka.version>\(.*\)<.*|\1|p' tests/reference/pom.xml)
STREAMS_JARS := $(JARS)-streams
GO_VERSION := $(shell sed -n 's/^go //p' tests/clients/go/go.mod)
GO := $(CACHE)/go-$(GO_VERSION)
FILES ?= $(shell find src tests bench -name '*.cc' -o -name '*.h')

INSTALL_PACKAGES := tools/install_packages.sh
CONFIGURE := cmake -S . -G Ninja --log-level=WARNING
CTEST := ctest --output-on-failure --no-tests=error --parallel $(shell nproc)

.PHONY: build run test lint format sanitize conformance bench simulate plant-bugs soak strain sites upgrade install clean
.PHONY: build-packages configure-tests test-tools lint-tools go-tools
# Ninja does the work in parallel; two of these steps at once would fight over apt or the build folder.
.NOTPARALLEL:

build: build-packages
	$(CONFIGURE) -B build -DCMAKE_BUILD_TYPE=Release
	cmake --build build --target skidway

run: build
	build/skidway dev $(ARGS)

test: configure-tests test-tools
	cmake --build build
	$(CTEST) --test-dir build
	$(VENV)/bin/pytest $(ARGS)

lint: configure-tests lint-tools test-tools
	@echo clang-format-19 --dry-run
	@clang-format-19 --dry-run --Werror $(FILES)
	$(VENV)/bin/ruff check
	$(VENV)/bin/ruff format --check
	$(VENV)/bin/mypy
	PYTHONPATH=tests $(VENV)/bin/python -m harness.clients  # javac, with warnings as errors
	@$(VENV)/bin/python tools/tidy.py --build build --cache $(CACHE)/tidy $(FILES)

format: lint-tools
	@clang-format-19 -i $(FILES)
	$(VENV)/bin/ruff check --select I --fix
	$(VENV)/bin/ruff format

sanitize: test-tools
	@$(INSTALL_PACKAGES) $(BUILD_PACKAGES) $(TEST_BUILD_PACKAGES)
	$(CONFIGURE) -B build-sanitize -DCMAKE_BUILD_TYPE=Debug -DSKIDWAY_TESTS=ON -DSKIDWAY_SANITIZE=address,undefined
	cmake --build build-sanitize
	$(CTEST) --test-dir build-sanitize
	SKIDWAY_BINARY=build-sanitize/skidway $(VENV)/bin/pytest $(ARGS)
	$(CONFIGURE) -B build-threads -DCMAKE_BUILD_TYPE=Debug -DSKIDWAY_SANITIZE=thread
	cmake --build build-threads
	SKIDWAY_BINARY=build-threads/skidway $(VENV)/bin/pytest tests/system/test_order_pipeline.py

conformance: build test-tools go-tools
	! $(GO)/bin/gofmt -l tests/clients/go | grep .
	$(GO)/bin/go -C tests/clients/go vet ./...
	$(VENV)/bin/pytest -m go $(ARGS)

bench: configure-tests test-tools
	cmake --build build --target skidway bench_load bench_floor bench_groups
	PYTHONPATH=tests $(VENV)/bin/python bench/run.py $(ARGS) $(ROWS)

simulate: configure-tests
	cmake --build build --target sim_cluster
	python3 tools/simulate.py build/tests/sim_cluster $(ARGS)

plant-bugs: configure-tests
	python3 tools/plant_bugs.py $(ARGS)

# In a network namespace of its own, so that its hosts and its firewall rules go with it.
soak: build test-tools go-tools
	@$(INSTALL_PACKAGES) iproute2 nftables
	$(GO)/bin/go -C tests/clients/go mod download
	PYTHONPATH=tests unshare --net $(VENV)/bin/python tests/soak/run.py $(ARGS)

strain: build test-tools
	@$(INSTALL_PACKAGES) strace
	PYTHONPATH=tests $(VENV)/bin/python tests/soak/strain.py $(ARGS)

sites: build test-tools
	@$(INSTALL_PACKAGES) iproute2
	PYTHONPATH=tests unshare --net $(VENV)/bin/python tests/soak/sites.py $(ARGS)

upgrade: build test-tools
	PYTHONPATH=tests $(VENV)/bin/python tests/soak/upgrade.py $(or $(FROM),$(error name a commit: make upgrade FROM=<commit>)) $(ARGS)

install: build
	DESTDIR="$(DESTDIR)" cmake --install build --prefix "$(PREFIX)"

clean:
	rm -rf build build-sanitize build-threads

build-packages:
	@$(INSTALL_PACKAGES) $(BUILD_PACKAGES)

configure-tests:
	@$(INSTALL_PACKAGES) $(BUILD_PACKAGES) $(TEST_BUILD_PACKAGES)
	$(CONFIGURE) -B build -DCMAKE_BUILD_TYPE=Release -DSKIDWAY_TESTS=ON

test-tools: $(VENV)/complete $(JARS) $(STREAMS_JARS)
	@$(INSTALL_PACKAGES) kcat default-jdk-headless openssl

lint-tools: $(VENV)/complete
	@$(INSTALL_PACKAGES) $(LINT_PACKAGES)

go-tools: $(GO)

$(VENV)/complete:
	@$(INSTALL_PACKAGES) python3-venv
	python3 -m venv --clear $(VENV)
	$(VENV)/bin/pip install --quiet --disable-pip-version-check -r tests/requirements.txt
	touch $@

# The folder gets its name only once it is whole.
$(JARS):
	@$(INSTALL_PACKAGES) default-jre-headless maven
	mkdir -p $@.partial
	cp tests/reference/pom.xml $@.partial
	mvn --batch-mode --quiet -f $@.partial/pom.xml dependency:copy-dependencies -DoutputDirectory=$@.partial
	mv $@.partial $@

$(STREAMS_JARS):
	@$(INSTALL_PACKAGES) default-jre-headless maven
	mvn --batch-mode --quiet -f tests/clients/streams/pom.xml dependency:copy-dependencies \
	  -Dkafka.version=$(JARS:$(CACHE)/kafka-%=%) -DincludeArtifactIds=kafka-streams,rocksdbjni -DoutputDirectory=$@.partial
	mv $@.partial $@

# Debian's Go is too old for franz-go, but any Go can fetch and verify a newer one, which is a module.
$(GO):
	@command -v go >/dev/null || $(INSTALL_PACKAGES) golang-go
	mkdir -p $(CACHE) && rm -rf $@.partial
	cd $(CACHE) && toolchain=golang.org/toolchain@v0.0.1-go$(GO_VERSION).linux-$$(go env GOARCH) && \
	  go mod download $$toolchain && cp -r --no-preserve=mode $$(go env GOMODCACHE)/$$toolchain $@.partial
	chmod -R +x $@.partial/bin $@.partial/pkg/tool
	mv $@.partial $@
