#include "raft/leader_channel.h"

#include <algorithm>

namespace skidway::raft {
namespace {

// A new leader becomes the controller within moments, so the first retries are quick.
constexpr Duration first_pause = 1ms;
constexpr Duration longest_pause = 100ms;

}  // namespace

struct LeaderChannel::Pending {
  explicit Pending(runtime::Loop& loop) : deadline(loop), retry(loop) {}

  std::shared_ptr<Call> call;
  std::string last_failure = "the quorum has no leader";
  Duration pause = first_pause;
  runtime::Timer deadline;
  runtime::Timer retry;
};

LeaderChannel::LeaderChannel(runtime::Loop& loop, Quorum& quorum, std::string client_id)
    : loop_(loop), quorum_(quorum), client_id_(std::move(client_id)) {
  quorum_.watch_leader(lifetime_.guard([this] { follow_leader(); }));
  follow_leader();
}

LeaderChannel::~LeaderChannel() = default;

void LeaderChannel::enqueue(std::shared_ptr<Call> call, Duration timeout) {
  const uint64_t id = next_id_++;
  Pending& pending = *(pending_[id] = std::make_unique<Pending>(loop_));
  pending.call = std::move(call);
  pending.deadline.start(timeout, [this, id, timeout] {
    finish(id, fail(Failure::timed_out, "no controller answered within {} ms: {}", to_millis(timeout),
                    pending_.at(id)->last_failure));
  });
  attempt(id);
}

void LeaderChannel::follow_leader() {
  client_.reset();
  const std::optional<Endpoint> endpoint = quorum_.leader_endpoint();
  if (!endpoint) return;
  client_ = std::make_unique<rpc::Client>(loop_, *endpoint, client_id_);
  for (const auto& [id, pending] : pending_) {
    pending->pause = first_pause;
    attempt(id);
  }
}

void LeaderChannel::attempt(uint64_t id) {
  if (!client_) return;
  Pending& pending = *pending_.at(id);
  pending.retry.cancel();
  pending.last_failure = fmt::format("the leader at {} is silent", client_->endpoint());
  pending.call->attempt(*client_, pending.deadline.deadline() - loop_.now(),
                        [this, id](Result<> outcome) { on_attempted(id, std::move(outcome)); });
}

void LeaderChannel::on_attempted(uint64_t id, Result<> outcome) {
  if (!pending_.contains(id)) return;
  if (outcome || outcome.error().kind == Failure::unsupported) return finish(id, std::move(outcome));
  Pending& pending = *pending_.at(id);
  pending.last_failure = outcome.error().message;
  pending.retry.start(pending.pause, [this, id] { attempt(id); });
  pending.pause = std::min(2 * pending.pause, longest_pause);
}

void LeaderChannel::finish(uint64_t id, Result<> outcome) {
  const std::shared_ptr<Call> call = pending_.at(id)->call;
  pending_.erase(id);
  call->finish(std::move(outcome));
}

}  // namespace skidway::raft
