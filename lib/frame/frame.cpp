#include "frame/frame.hpp"

#include "cuda/pending_work.hpp"
#include "memory/slot_pool.hpp"

namespace cudaipc {
namespace {

// Lends this process's own frames. It has no state, so one serves all threads.
class LocalLender final : public FrameLender {
 public:
  void release(Loan loan, Fence last_read) noexcept override {
    keep_until_passed(std::move(last_read), std::move(loan.memory));
  }
};

const std::shared_ptr<FrameLender>& local_lender() {
  struct Holder {
    std::shared_ptr<FrameLender> lender = std::make_shared<LocalLender>();
  };
  return per_process<Holder>().lender;
}

}  // namespace

Frame::Frame(FrameRef published) : lender_(local_lender()), published_(std::move(published)) {
  contents_.info = published_->info;
  contents_.format = published_->format;
  loan_.memory = published_;
  const Slot* slot = published_->slot.get();
  contents_.region = slot != nullptr ? slot->region().get() : &empty_region();
  if (slot == nullptr) return;
  contents_.picture = {slot->data(), slot->region()->gpu() != nullptr, published_->layout};
  contents_.offset = slot->offset();
}

Frame& Frame::operator=(Frame&& other) noexcept {
  if (this != &other) {
    release();
    contents_ = std::move(other.contents_);
    lender_ = std::move(other.lender_);
    loan_ = std::move(other.loan_);
    published_ = std::move(other.published_);
    stamp_ = other.stamp_;
  }
  return *this;
}

void Frame::release(Fence last_read) noexcept {
  if (!lender_) return;
  if (stamp_.inherited()) {
    abandon(lender_);
    abandon(loan_);
    abandon(published_);
    abandon(last_read);
    return;
  }
  published_.reset();
  const auto lender = std::move(lender_);
  lender->release(std::move(loan_), std::move(last_read));
}

}  // namespace cudaipc
