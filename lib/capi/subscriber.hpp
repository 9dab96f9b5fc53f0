#pragma once

#include "cudaipc.h"
#include "session/consumer/subscriber.hpp"

// What a subscriber and a live batcher share.
namespace cudaipc::capi {

// Throws Errc::InvalidArgument.
SubscriberOptions session_options(const char* address, const cudaipc_subscriber_options& given);

void write_subscriber_stats(const SubscriberStats& now, uint64_t copied,
                            cudaipc_subscriber_stats* stats);

}  // namespace cudaipc::capi
