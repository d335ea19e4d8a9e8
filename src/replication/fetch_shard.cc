#include "replication/fetch_shard.h"

#include <algorithm>

namespace skidway::replication {

struct FetchShard::Entry final : PartitionWatcher {
  explicit Entry(FetchShard& owner) : shard(owner) {}
  ~Entry() override { detach(); }

  void detach() {
    if (partition) std::exchange(partition, nullptr)->unwatch(*this);
  }

  void on_change(Change change) override {
    if (change == Change::durable) return;
    const bool readable = (change == Change::appended) == shard.poll_.reader.is_follower();
    // A follower hears of a new high watermark with its next response, unless somebody waits for that. A
    // consumer
    // has no use for an append.
    if (!readable && change == Change::appended) return;
    shard.mark(*this,
               readable || change == Change::assignment || partition->awaits_marks(shard.poll_.reader.id));
  }

  bool shows_fetch(NodeId follower, Instant since) const override {
    return shard.poll_.reader.id == follower && shard.polled_at_ >= since &&
           wanted.position.current_leader_epoch == partition->leader_epoch();
  }

  FetchShard& shard;
  FetchPoll::Update wanted;
  std::shared_ptr<Partition> partition;
  bool marked = false;
  // What was last offered to a throttled follower. It is paid for once the follower has moved.
  size_t unpaid_bytes = 0;
};

FetchShard::FetchShard(ReplicaSet& replicas, runtime::Callback<FetchOffer> offer)
    : replicas_(replicas), offer_(std::move(offer)) {}

FetchShard::~FetchShard() = default;

void FetchShard::poll(FetchPoll poll) {
  poll_ = std::move(poll);
  polled_at_ = replicas_.loop().now();
  waiting_ = false;
  // Those that the reader has moved in have had their turn, and go to the back.
  std::vector<Entry*> moved;
  moved.reserve(poll_.updates.size());
  for (FetchPoll::Update& update : poll_.updates) {
    Entry& entry = entries_.try_emplace(update.entry, *this).first->second;
    if (const size_t bytes = std::exchange(entry.unpaid_bytes, 0);
        bytes > 0 && update.position.offset > entry.wanted.position.offset && entry.partition &&
        !entry.partition->stopped())
      entry.partition->allowance(poll_.reader.id).charge(static_cast<int64_t>(bytes), polled_at_);
    entry.wanted = std::move(update);
    entry.marked = false;
    moved.push_back(&entry);
  }
  std::erase_if(marked_, [](Entry* entry) { return !entry->marked; });
  for (Entry* entry : moved) mark(*entry, false);
  if (!poll_.forgotten.empty()) {
    std::ranges::sort(poll_.forgotten);
    std::erase_if(marked_, [&](Entry* entry) {
      return std::ranges::binary_search(poll_.forgotten, entry->wanted.entry);
    });
    for (const EntryId entry : poll_.forgotten) entries_.erase(entry);
  }
  // Acknowledgements answer producers, whose next appends may mark more entries.
  for (size_t i = 0; poll_.reader.is_follower() && i < marked_.size(); ++i) {
    Entry& entry = *marked_[i];
    if (attach(entry) == ErrorCode::none) entry.partition->note_fetch(poll_.reader, entry.wanted.position);
  }
  offer(true);
}

void FetchShard::mark(Entry& entry, bool wake) {
  if (!std::exchange(entry.marked, true)) marked_.push_back(&entry);
  if (!wake || !waiting_ || std::exchange(offer_due_, true)) return;
  replicas_.loop().defer(lifetime_.guard([this] {
    offer_due_ = false;
    if (waiting_) offer(false);
  }));
}

ErrorCode FetchShard::attach(Entry& entry) {
  if (entry.partition && !entry.partition->stopped()) return ErrorCode::none;
  entry.detach();
  const auto& [topic, index] = entry.wanted.name;
  Partition* partition = replicas_.find(topic, index);
  if (partition == nullptr) return replicas_.absence(topic, index);
  const Uuid topic_id = entry.wanted.topic_id;
  if (!topic_id.is_zero() && topic_id != partition->topic_id()) return ErrorCode::inconsistent_topic_id;
  entry.partition = partition->shared_from_this();
  partition->watch(entry);
  return ErrorCode::none;
}

// Nothing if the reader has no limit.
std::optional<size_t> FetchShard::allowed_bytes(const Entry& entry) {
  const Allowance allowance =
      poll_.reader.is_follower() ? entry.partition->allowance(poll_.reader.id) : Allowance();
  if (!allowance.is_limited()) return std::nullopt;
  const Duration wait = allowance.wait(replicas_.loop().now());
  if (wait == 0s || entry.wanted.position.offset >= entry.partition->high_watermark())
    return std::max(allowance.piece(entry.wanted.position.max_bytes), 1);
  throttle_timer_.start(wait, [this] {
    if (waiting_) offer(false);
  });
  return 0;
}

void FetchShard::offer(bool first) {
  FetchOffer offer{poll_.round, first};
  offer.reads.reserve(marked_.size());

  size_t bytes = 0;
  bool needs_action = false;
  std::erase_if(marked_, [&](Entry* entry) {
    const FetchPosition& position = entry->wanted.position;
    const ErrorCode error = attach(*entry);
    const std::optional<size_t> allowed = error == ErrorCode::none ? allowed_bytes(*entry) : std::nullopt;
    const size_t room = std::min(poll_.max_bytes - std::min(bytes, poll_.max_bytes),
                                 allowed.value_or(std::max(position.max_bytes, 0)));
    PartitionRead read = error == ErrorCode::none ? entry->partition->read(poll_.reader, position, room,
                                                                           bytes == 0 && allowed != size_t{0})
                                                  : PartitionRead{error};
    const size_t size = read.records.batches.size();
    bytes += size;
    if (allowed && size > 0) entry->unpaid_bytes = size;
    needs_action |= read.needs_action();
    // A follower outside the ISR is looked at with every fetch, since it may have become eligible.
    entry->marked = read.more || read.needs_action() ||
                    (poll_.reader.is_follower() && !entry->partition->in_isr(poll_.reader.id));
    offer.reads.emplace_back(entry->wanted.entry, std::move(read));
    return !entry->marked;
  });
  waiting_ = !needs_action && bytes < std::max<size_t>(poll_.min_bytes, 1);
  offer_(std::move(offer));
}

}  // namespace skidway::replication
