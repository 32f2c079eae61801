GO ?= go
NVCC ?= nvcc
PREFIX ?= /usr/local
export CGO_ENABLED = 0

RECIPE = qwen3_6_27b_a8_mtp_q4q5
SLIM = -trimpath -ldflags=-s

.PHONY: build install demo test test-real test-clients lint generate kernels check-kernels \
	gpu-binaries gpu-test gpu-sanitize gpu-bench convert-bench cpu-bench clean

build:
	$(GO) build $(SLIM) -o bin/ ./cmd/convert ./cmd/serve

install: build
	install -d "$(PREFIX)/bin"
	install bin/convert bin/serve "$(PREFIX)/bin"

demo: build
	bin/convert --model testdata/models/tiny-dense --recipe $(RECIPE) --components text,vision,mtp \
		--resource chat_template.jinja=chat_templates/qwen3_6.jinja --proposal --proposal-rows 1024 \
		--name tiny-dense --out build/demo/tiny-dense.ninfer --force
	bin/serve chat build/demo/tiny-dense.ninfer --greedy \
		--prompt "What is the capital of France?" --prompt "What is 28 + 32?" --prompt "Count from 1 to 12."

test:
	$(GO) test ./...

# Downloads a 270 MB checkpoint from huggingface.co.
test-real:
	NINFER_TEST_REAL=1 $(GO) test -count=1 -timeout 30m -v -run RealModel ./runtime/engine

# The slow acceptance tests: the official SDKs, the monitor in Chromium, and the full
# schema and soak runs, the last under the race detector, which needs a C compiler.
test-clients:
	cd tests/sdk && $(GO) test ./...
	cd tests/browser && $(GO) test ./...
	NINFER_TEST_FULL=1 $(GO) test -run Sampled ./internal/server/host
	CGO_ENABLED=1 NINFER_TEST_FULL=1 $(GO) test -race -run Soak ./internal/server/host

MODULES = . tools/asm tests/sdk tests/browser

lint:
	@unformatted=$$(gofmt -l .); if [ -n "$$unformatted" ]; then echo "run gofmt on: $$unformatted"; exit 1; fi
	set -e; for module in $(MODULES); do (cd $$module && $(GO) vet ./... && golangci-lint run ./...); done

# Rewrites the assembly files from their generators.
generate:
	cd tools/asm && $(GO) run ./quant && $(GO) run ./tile && $(GO) run ./cpu

# The committed fatbin is the output of nvcc 12.9.86. Cards that are not listed
# compile its sm_80 PTX when they first start.
CUDA = runtime/internal/cuda
COMPILE_KERNELS = $(NVCC) -O3 -std=c++17 -fatbin -Xfatbin -compress-all --compress-mode=size --threads 0 \
	$(foreach sm,80 86 89 90a 120,-gencode arch=compute_$(sm),code=sm_$(sm)) \
	-gencode arch=compute_80,code=compute_80 $(CUDA)/kernels/kernels.cu

kernels:
	$(COMPILE_KERNELS) -o $(CUDA)/kernels.fatbin

check-kernels:
	mkdir -p build
	$(COMPILE_KERNELS) -o build/kernels.fatbin
	@cmp -s build/kernels.fatbin $(CUDA)/kernels.fatbin || { echo "kernels.fatbin is stale; run make kernels"; exit 1; }

# A GPU machine without Go uses bin/ and build/gpu/ as `make gpu-binaries` left
# them on another machine.
GPU_PACKAGES = $(CUDA) runtime/internal/model runtime/engine internal/server/host
GPU_PREREQUISITE = $(if $(shell command -v $(GO)),gpu-binaries)
BENCH_DIR ?= /dev/shm

gpu-binaries: build
	$(GO) test -c $(SLIM) -o build/gpu/ $(addprefix ./,$(GPU_PACKAGES))

gpu-test: $(GPU_PREREQUISITE)
	set -e; for name in $(notdir $(GPU_PACKAGES)); do NINFER_REQUIRE_GPU=1 build/gpu/$$name.test $(TEST_FLAGS); done

# Needs compute-sanitizer from the CUDA toolkit. The three launch plans reach every
# kernel. racecheck is slow, so it gets the short form of the suite.
SANITIZE = NINFER_REQUIRE_GPU=1 compute-sanitizer --error-exitcode 1 --tool $(1) \
	build/gpu/cuda.test -test.run 'Conformance/(this|unsplit|170HX)'

gpu-sanitize: $(GPU_PREREQUISITE)
	$(call SANITIZE,memcheck)
	$(call SANITIZE,racecheck) -test.short

gpu-bench: $(GPU_PREREQUISITE)
	tools/gpubench/run "$(BENCH_DIR)"

# Needs llama.cpp's llama-quantize on the PATH and 7 GB in BENCH_DIR.
convert-bench: build
	$(GO) run ./tools/convertbench -dir "$(BENCH_DIR)"

# Needs llama-bench and llama-quantize on the PATH, built for this processor.
cpu-bench: build
	$(GO) run ./tools/cpubench

clean:
	rm -rf bin build
