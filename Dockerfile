# An image with convert and serve. It holds no CUDA library: `docker run --gpus all`
# mounts the host's driver, which is all that serve needs. See docs/install.md.

FROM --platform=$BUILDPLATFORM golang:1.26-bookworm AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG TARGETARCH
ARG VERSION=devel
RUN make dist VERSION="$VERSION" PLATFORMS="linux/$TARGETARCH" \
 && mkdir /out && tar -xzf dist/*.tar.gz -C /out --strip-components 1

# serve links glibc, so the base cannot be Alpine or scratch.
FROM debian:bookworm-slim
# --build-arg PACKAGES=ffmpeg adds video.
ARG PACKAGES=
RUN apt-get update \
 && apt-get install -y --no-install-recommends ca-certificates $PACKAGES \
 && rm -rf /var/lib/apt/lists/* \
 && install -d -o 1000 -g 1000 /models
COPY --from=build /out /opt/ninferkit

# The last two ask the NVIDIA Container Toolkit for libcuda.so.1.
ENV PATH=/opt/ninferkit/bin:$PATH \
    HF_HOME=/models/.cache/huggingface \
    NVIDIA_VISIBLE_DEVICES=all \
    NVIDIA_DRIVER_CAPABILITIES=compute,utility
USER 1000:1000
WORKDIR /models
EXPOSE 8080
CMD ["serve", "--help"]
