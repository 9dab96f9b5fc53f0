# gst-cudaipc on Debian 13 with Debian's own GStreamer. See docs/operate/install.md.
# This file has not been built with Docker.

FROM debian:13 AS build
# cuda.h is in non-free, and its package needs contrib. Nothing of it reaches the final image.
# Without dpkg-dev, Meson installs into /usr/lib64, where Debian's loader does not look.
RUN sed -i 's/^Components: main$/Components: main contrib non-free/' /etc/apt/sources.list.d/debian.sources \
    && apt-get update \
    && apt-get install -y --no-install-recommends \
        g++ dpkg-dev meson pkgconf libhwy-dev libcli11-dev nlohmann-json3-dev libpng-dev nvidia-cuda-dev \
        libgstreamer-plugins-bad1.0-dev libgl-dev python3-dev python3-nanobind \
        libavformat-dev libswscale-dev libffmpeg-nvenc-dev
COPY . /source
RUN meson setup /build /source --prefix /usr \
        -Dplugin=enabled -Dtools=enabled -Dpython=enabled -Ddecode=enabled \
        -Dexamples=disabled -Dtests=disabled \
    && meson install -C /build --destdir /staged --strip

FROM debian:13
RUN apt-get update \
    && apt-get install -y --no-install-recommends \
        gstreamer1.0-tools gstreamer1.0-plugins-base gstreamer1.0-plugins-good \
        gstreamer1.0-plugins-bad gstreamer1.0-libav libhwy1t64 python3 \
    && rm -rf /var/lib/apt/lists/*
COPY --from=build /staged/usr /usr
# The NVIDIA Container Toolkit adds the driver's CUDA and video libraries for these capabilities.
ENV GST_TRACERS=cudaipc NVIDIA_DRIVER_CAPABILITIES=compute,utility,video
CMD ["cudaipc", "doctor"]
