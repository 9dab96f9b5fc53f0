#pragma once

#include <map>
#include <set>

#include "session/producer/consumer_connection.hpp"

namespace cudaipc {

// What live consumers and store readers have in common: each is told of a format or a region
// once, before the first frame that needs it. ConsumerConnection says who owns and calls it.
class NativeConsumer : public ConsumerConnection {
 public:
  void on_message(const wire::Message& message) override;
  void retire(const std::shared_ptr<Region>& region) override;
  void end(wire::EndReason reason, const std::string& text) override;
  [[nodiscard]] bool maps_legacy_memory() const override;

 protected:
  NativeConsumer(ProducerContext& context, Channel& channel, int pid, const wire::Hello& hello,
                 LoanLedger::TakeBack take_back);

  [[nodiscard]] bool has_feature(uint64_t feature) const { return (features_ & feature) != 0; }
  [[nodiscard]] wire::Welcome make_welcome() const;
  [[nodiscard]] const Bytes& metas_of(const PublishedFrame& frame) const {
    return frame.metas_for(has_feature(wire::kFeatureBinaryMetas));
  }
  void send(Bytes message, std::shared_ptr<const Fd> fd = nullptr);
  // Does nothing for null, or for the format that was sent last.
  void send_format(const FormatRef& format);
  // Sends the frame's region and format, if they are new. False if the frame has to wait until the
  // consumer has let go of retired regions.
  bool send_prerequisites(const PublishedFrame& frame);
  // Call it after send_prerequisites().
  [[nodiscard]] wire::FramePlace place_of(const PublishedFrame& frame, uint64_t sequence) const;
  void release(uint64_t loan);
  [[nodiscard]] bool exit_would_spoil_held_frames() const;

 private:
  uint64_t features_;
  uint64_t messages_sent_ = 0;
  FormatRef format_;
  std::set<uint64_t> regions_;
  // Retired regions that the consumer may still map. A legacy one must outlive that mapping.
  std::map<uint64_t, std::shared_ptr<Region>> retiring_;
};

}  // namespace cudaipc
