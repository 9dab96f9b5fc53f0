#pragma once

#include "base/error.hpp"
#include "transport/address.hpp"
#include "wire/native.hpp"

namespace cudaipc {

// What a consumer makes of a producer's last word, where that is not the end of the stream.
inline Error error_for(const wire::End& end, const Address& address) {
  const std::string producer = "The producer at " + address.quoted();
  const std::string why = " " + printable(end.text);
  switch (end.reason) {
    case wire::EndReason::Evicted:
      return {Errc::Evicted, producer + " evicted this consumer." + why};
    case wire::EndReason::Violation:
      return {Errc::Protocol, producer + " ended the connection." + why};
    case wire::EndReason::Refused:
      return {Errc::Refused, producer + " refused this consumer." + why};
    case wire::EndReason::Denied:
      return {Errc::Permission, "Permission denied for " + address.quoted() + "." + why};
    default:
      return {Errc::ProducerLost, producer + " failed." + why};
  }
}

inline Error producer_lost(const Address& address) {
  return {Errc::ProducerLost, "Lost the producer at " + address.quoted() +
                                  ": it crashed or was killed before the stream ended. Restart "
                                  "it; reconnect=on-error waits for that."};
}

}  // namespace cudaipc
