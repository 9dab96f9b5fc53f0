#include "wire/stream.hpp"

namespace cudaipc {

const char* name_of(Transport transport) {
  switch (transport) {
    case Transport::Legacy:
      return "legacy";
    case Transport::Mmap:
      return "mmap";
    case Transport::Host:
      return "host";
  }
  return "unknown";
}

const char* name_of(Delivery delivery) {
  switch (delivery) {
    case Delivery::Latest:
      return "latest";
    case Delivery::Lossless:
      return "lossless";
    case Delivery::Store:
      return "store";
  }
  return "unknown";
}

}  // namespace cudaipc
