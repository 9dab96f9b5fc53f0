# gst-cudaipc on Debian 13 with Debian's own GStreamer. This file has not been built with Docker.
# docs/install.md shows how to run the image.

FROM debian:13 AS build
# cuda.h is in non-free. Nothing of the CUDA toolkit reaches the final image.
RUN sed -i 's/^Components: main$/Components: main non-free/' /etc/apt/sources.list.d/debian.sources \
    && apt-get update \
    && apt-get install -y --no-install-recommends \
        g++ meson pkgconf libcli11-dev nlohmann-json3-dev nvidia-cuda-dev \
        libgstreamer-plugins-bad1.0-dev libgl-dev python3-dev python3-nanobind
COPY . /source
RUN meson setup /build /source --prefix /usr \
        -Dplugin=enabled -Dtools=enabled -Dpython=enabled -Dexamples=disabled -Dtests=disabled \
    && meson install -C /build --destdir /staged --strip

FROM debian:13
RUN apt-get update \
    && apt-get install -y --no-install-recommends \
        gstreamer1.0-tools gstreamer1.0-plugins-base gstreamer1.0-plugins-good \
        gstreamer1.0-plugins-bad gstreamer1.0-libav python3 \
    && rm -rf /var/lib/apt/lists/*
COPY --from=build /staged/usr /usr
# The NVIDIA Container Toolkit adds the driver's CUDA and video libraries for these capabilities.
ENV GST_TRACERS=cudaipc NVIDIA_DRIVER_CAPABILITIES=compute,utility,video
CMD ["cudaipc", "doctor"]
