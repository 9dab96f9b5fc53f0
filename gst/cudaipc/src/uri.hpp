#pragma once

#include <gst/gst.h>

namespace cudaipc::gst {

// Has the source type handle cudaipc://ADDRESS[?PROPERTY=VALUE&...], percent-encoded.
void add_uri_handler(GType source_type);

}  // namespace cudaipc::gst
