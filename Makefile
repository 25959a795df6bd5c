# FULL=1 adds the slow scenarios to test and test-vm. GOTEST passes flags to go test, such as GOTEST='-v -run Reset'.
full := $(if $(FULL),full)
# The tests build the module themselves, which go test's cache cannot see.
go_test := go test -count=1 -timeout $(if $(FULL),180m,60m) $(GOTEST)
# Where scripts/tool dev puts it. Asking that script would install it, and test-unit uses no network.
pytest := $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/kube_netprep/tools/dev/bin/pytest

.PHONY: build run test-unit test test-vm lint bench dist release generate clean

build:
	scripts/build

run:
	@INVENTORY='$(INVENTORY)' scripts/run

test-unit:
	go test -count=1 -short -timeout 5m $(GOTEST) ./...
	@if [ -x "$(pytest)" ]; then "$(pytest)" -q -p no:cacheprovider ansible/tests/unit; \
	else echo "The Python unit tests were left out. scripts/tool dev installs their tools."; fi

test:
	scripts/need node emulation
	$(go_test) -tags "$(full)" ./...
	scripts/fuzz
	scripts/molecule default
	scripts/molecule fleet

test-vm:
	scripts/need vm
	$(go_test) -parallel 2 -tags "vm $(full)" ./modules/kube_netprep/vmtest
	$(go_test) -tags "vm $(full)" -run '^TestVM' ./modules/kube_netprep ./modules/kube_netprep/hosttest/firewall ./modules/kube_netprep/internal/host/kmod ./molecule/lab ./ansible/tests
	scripts/molecule vm

# golangci-lint's cache holds absolute paths, so one that is shared reports the files of another checkout.
lint:
	GOLANGCI_LINT_CACHE="$(CURDIR)/build/golangci-lint" "$$(scripts/tool golangci-lint)/golangci-lint" run
	git ls-files -z .ci scripts '*.sh' | xargs -0 "$$(scripts/tool dev)/shellcheck"
	scripts/lint-ansible
	scripts/sanity

bench:
	scripts/need vm
	go test -count=1 -timeout 60m -v $(GOTEST) -tags "bench $(full)" ./modules/kube_netprep/bench

# REPOSITORY=URL names the source in the tarball, as Galaxy requires.
dist:
	scripts/dist

release:
	scripts/release

generate:
	go generate ./...

clean:
	rm -rf build dist ansible/library/kube_netprep
