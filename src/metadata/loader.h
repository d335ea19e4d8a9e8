// Turns the quorum's committed records into images, on the control loop.
//
// An image is published whenever the replay has reached the high watermark, from the time that the cluster
// has a metadata.version. None ever shows a part of a metadata transaction.
#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "metadata/image.h"
#include "raft/quorum.h"

namespace skidway::metadata {

// Give it to `Quorum::add_listener`, before the controller.
class Loader final : public raft::Listener {
 public:
  using Subscriber = runtime::Callback<const std::shared_ptr<const Image>&, const Delta&>;

  // `on_failure` is called once if a record cannot be read or applied. Nothing is published from then on.
  explicit Loader(runtime::Callback<Error> on_failure) : on_failure_(std::move(on_failure)) {}

  // Not from within a subscriber. They are called in order, and `image` is already the new one.
  void subscribe(Subscriber subscriber) { subscribers_.push_back(std::move(subscriber)); }

  // Whether anything has been published. Until then, `image` is empty.
  bool caught_up() const { return published_->metadata_version() != 0; }
  const std::shared_ptr<const Image>& image() const { return published_; }

  // For the controller: everything handed over so far, published or not, without an open transaction.
  const Image& committed() const { return before_transaction_ ? before_transaction_->image : current_.image; }
  bool in_transaction() const { return before_transaction_.has_value(); }
  bool failed() const { return failed_; }

  void on_snapshot(const raft::Snapshot& snapshot) override;
  void on_commit(const raft::CommittedBatch& batch) override;
  void on_caught_up() override;
  Capture capture() const override;

 private:
  struct State {
    Image image;
    Delta delta{.everything = true};  // Since the published image.
  };

  Result<> apply(const Bytes& value);
  void give_up(std::string_view place, Offset offset, const Error& error);

  runtime::Callback<Error> on_failure_;
  std::vector<Subscriber> subscribers_;
  std::shared_ptr<const Image> published_ = std::make_shared<Image>();
  State current_;
  std::optional<State> before_transaction_;
  bool failed_ = false;
};

}  // namespace skidway::metadata
