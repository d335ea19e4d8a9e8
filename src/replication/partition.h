// This broker's replica of one partition: its log, its role, and as leader the ISR, the high watermark and
// the appends that wait for it. It belongs to one loop.
//
// The high watermark is the least durable end among the leader, the ISR and the replicas proposed to join
// it, and stands still while the ISR is below min.insync.replicas.
#pragma once

#include <memory>
#include <optional>
#include <set>
#include <vector>

#include "base/queue.h"
#include "config/topic_settings.h"
#include "log/log.h"
#include "log/room.h"
#include "metadata/image.h"
#include "protocol/error_code.h"
#include "replication/isr_proposal.h"
#include "replication/throttle.h"
#include "runtime/loop.h"

namespace skidway::replication {

using protocol::ErrorCode;

class Partition;

// What the controller has decided for a partition.
using Assignment = metadata::Partition;

enum class Acks : uint8_t { none, leader, all };

struct AppendOutcome {
  ErrorCode error = ErrorCode::none;
  Offset first_offset;
  Offset last_offset;
  Offset log_start_offset;
};

// Who reads. A consumer has a negative id.
struct Reader {
  // Kafka's tools use this id to read any replica to its end.
  static constexpr NodeId debugging{-2};

  bool is_follower() const { return id.known(); }

  NodeId id;
  BrokerEpoch broker_epoch;
  // A consumer that names its rack reads from a replica there (KIP-392).
  std::string rack;
  // It reads no further than the last stable offset.
  bool committed_only = false;
};

struct FetchPosition {
  Offset offset;
  LeaderEpoch current_leader_epoch;
  LeaderEpoch last_fetched_epoch;
  int32_t max_bytes = 0;
  // Those of a follower.
  Offset log_start_offset{0};
  Offset compacted_offset{0};
};

struct PartitionRead {
  // The reader has to do something about it, so it does not wait for records.
  bool needs_action() const {
    return error != ErrorCode::none || diverging.has_value() || nearer_replica.known();
  }

  ErrorCode error = ErrorCode::none;
  Offset high_watermark;
  Offset log_start_offset;
  Offset compacted_by_all{0};
  Offset last_stable_offset;
  std::optional<log::EpochEnd> diverging;
  NodeId nearer_replica;
  // A change of the offsets above is worth an answer by itself.
  bool marks_are_awaited = false;
  log::Records records;
  std::vector<log::AbortedTransaction> aborted;
  // For the reader, should they turn out to be damaged.
  ErrorCode damage_error = ErrorCode::corrupt_message;
  bool more = false;  // The reader's position is short of what it may read.
};

enum class Change : uint8_t { appended, durable, committed, assignment, marks };

// It must not watch, unwatch or append from within the call.
class PartitionWatcher {
 public:
  virtual ~PartitionWatcher() = default;
  virtual void on_change(Change change) = 0;
  // Whether it stands for a fetch session in which `follower` has asked for the partition since then.
  virtual bool shows_fetch(NodeId /*follower*/, Instant /*since*/) const { return false; }
};

// What a partition needs of the broker around it.
class PartitionHost {
 public:
  virtual ~PartitionHost() = default;
  // The broker's current epoch if it may join an ISR: registered, unfenced and not shutting down.
  virtual BrokerEpoch eligible_epoch(NodeId broker) const = 0;
  virtual BrokerEpoch registered_epoch(NodeId broker) const = 0;
  virtual bool is_in_rack(NodeId /*broker*/, std::string_view /*rack*/) const { return false; }
  virtual bool is_kafka(NodeId /*broker*/) const { return false; }
  // What holds back the copying to a follower outside the ISR, be this its leader or the follower itself.
  virtual Allowance allowance(const Partition& /*partition*/, NodeId /*follower*/) const { return {}; }
  // A log has come to remember this many more producers.
  virtual void note_new_producers(size_t /*count*/) {}
  // The segment that starts there may be damaged.
  virtual void suspect(std::shared_ptr<Partition> /*partition*/, Offset /*segment*/) {}
  virtual void propose(IsrProposal proposal, runtime::Callback<IsrVerdict> done) = 0;
  // Call `check_lag` from time to time, until it returns false.
  virtual void watch_lag(std::shared_ptr<Partition> partition) = 0;
  // Call `check_disk` from time to time, until it returns nothing.
  virtual void watch_disk(std::shared_ptr<Partition> partition) = 0;
  // Nothing while the controller is in reach. Without it, another broker may lead by now, unless the whole
  // ISR has fetched since this time.
  virtual std::optional<Instant> followers_needed_since() const = 0;
};

class Partition : public std::enable_shared_from_this<Partition> {
 public:
  Partition(runtime::Loop& loop, PartitionHost& host, NodeId self, log::Log& log, Offset high_watermark);

  const TopicPartition& name() const { return name_; }
  Uuid topic_id() const { return topic_id_; }
  const config::TopicSettings& settings() const { return *settings_; }
  const Assignment& assignment() const { return assignment_; }
  LeaderEpoch leader_epoch() const { return assignment_.leader_epoch; }
  bool is_leader() const { return assignment_.leader == self_; }
  // It has left this broker. It then leads nothing, and has no log.
  bool stopped() const { return log_ == nullptr; }
  log::Log& log() const { return *log_; }
  // Unknown for a log that has held no record. An epoch in which nothing was written does not count.
  LeaderEpoch last_record_epoch() const;
  Offset high_watermark() const { return high_watermark_; }
  // Every transaction that has records below it has its marker below the high watermark.
  Offset last_stable_offset() const { return std::max(last_stable_offset_, log_->start_offset()); }
  // The log's end when this leader's epoch began. Once the high watermark is there, it covers all that any
  // earlier leader committed.
  Offset epoch_start_offset() const { return epoch_start_offset_; }

  void watch(PartitionWatcher& watcher) { watchers_.push_back(&watcher); }
  void unwatch(PartitionWatcher& watcher) { std::erase(watchers_, &watcher); }

  void configure(std::shared_ptr<const config::TopicSettings> settings);
  // The controller's answer to a proposal can arrive before the metadata, and holds only the ISR.
  bool is_news(const Assignment& assignment) const {
    return assignment.partition_epoch >= assignment_.partition_epoch && assignment != assignment_;
  }
  void assign(Assignment assignment);
  void stop();

  // Without one there is always room. It outlives the partition's use.
  void set_room(log::RoomMeter* room) { room_ = room; }
  // Whether it takes `bytes` of records now, in any role.
  bool admit(size_t bytes, bool from_coordinator = false);
  // For a move to another directory. While it lasts no tombstone goes, since the copy may need it.
  void set_moving(bool moving);
  void hold_appends(bool hold) { appends_held_ = hold; }
  // A change of the ISR may be under way, of which only this object knows.
  bool awaits_verdict() const { return proposed_isr_.has_value(); }

  // Takes one valid batch. `done` may be called from within this call, if the batch is refused or needs no
  // wait. Appends that succeed with the same `acks` are answered in the order of their offsets.
  void append(Bytes batch, Acks acks, Duration timeout, runtime::Callback<AppendOutcome> done,
              log::Origin origin = {});

  // Answered once no replica that may lead can bring the records back; `log_start_offset` is then where they
  // all start at the least. An unknown offset stands for the high watermark.
  void delete_records(Offset below, Duration timeout, runtime::Callback<AppendOutcome> done);
  // In any role, and no further than the high watermark.
  void raise_start(Offset offset);
  // How far this replica has compacted; nothing counts that lies before its start.
  Offset compacted_offset() const {
    return moving_ ? Offset(0) : std::max(log_->marks().compacted, log_->durable_start_offset());
  }
  // How far every replica is known to have. Kafka's do not say, and are left to the tombstones' time.
  Offset compacted_by_all() const;
  // Gives `error` back, for an append that the producer will send again.
  ErrorCode refuse_for_now(ErrorCode error);
  // The same for a reason that concerns only one producer. It goes on as NOT_ENOUGH_REPLICAS.
  void refuse_for_now(ProducerId producer);

  // Whether a request that names `epoch` as the leader's, or no epoch, may be served here.
  ErrorCode check_leader(LeaderEpoch epoch, bool any_replica = false) const;
  PartitionRead read(const Reader& reader, const FetchPosition& position, size_t max_bytes,
                     bool at_least_one);
  // Whether its own readers, or a deletion here, wait for `follower` to hear of a new high watermark or
  // start.
  bool awaits_marks(NodeId follower) const;
  // A follower's fetch has just arrived, which is its acknowledgement of all before the position.
  void note_fetch(const Reader& follower, const FetchPosition& position);
  // The ISR has min.insync.replicas members, or all the replicas.
  bool enough_in_sync() const;
  bool in_isr(NodeId replica) const { return assignment_.in_isr(replica); }
  // Never limited for a member of the ISR, for which producers wait.
  Allowance allowance(NodeId follower) const {
    return in_isr(follower) ? Allowance() : host_.allowance(*this, follower);
  }
  // Proposes an ISR without the followers that have been behind for longer than `longest_lag`.
  // False once none is behind.
  bool check_lag(Duration longest_lag);

  // How long appends have waited since the log last made any durable. Nothing if none waits.
  std::optional<Duration> check_disk();

  // As a follower.
  Result<> append_from_leader(const Bytes& batches, Offset leader_high_watermark);
  void follow_marks(Offset leader_start, Offset compacted_by_all);
  void truncate_to(Offset offset);
  void start_anew_at(Offset offset);
  // When it begins to follow in a new epoch.
  void discard_if_outdated();

 private:
  struct Follower {
    NodeId id;
    BrokerEpoch broker_epoch;
    Offset end_offset;  // Unknown until it has fetched in this epoch.
    Instant caught_up_at;
    Instant fetched_at;
    Offset leader_end_when_fetched;
    Offset start_offset{0};
    Offset compacted_offset{0};
    bool has_readers = false;
  };
  struct Waiter {
    AppendOutcome outcome;
    Instant deadline;
    runtime::Callback<AppendOutcome> done;
  };

  void lead();
  ErrorCode recent_refusal(ProducerId producer) const;
  ErrorCode explain(ErrorCode error, ErrorCode recent_refusal);
  void on_log_progress();
  void release_deletions();
  void set_high_watermark(Offset offset);
  void count_new_producers(size_t before);
  void notify(Change change);
  void await_disk(Offset previous_end);
  PartitionRead check_position(const Reader& reader, const FetchPosition& position) const;
  bool serves_as_follower(const Reader& reader, Offset offset) const;
  NodeId refer(const Reader& reader, Offset offset);

  // The ISR and the high watermark: partition_isr.cc.
  bool may_be_deposed() const;
  void track_followers();
  void note_append(Offset previous_end);
  void start_watching_lag();
  bool holds_high_watermark(const Follower& follower) const;
  bool eligible(const Follower& follower) const;
  void advance_high_watermark();
  void propose(std::vector<NodeId> isr);
  void on_verdict(const IsrVerdict& verdict);

  void wait(Queue<Waiter>& queue, Waiter waiter);
  static void release(Queue<Waiter>& queue, Offset below, ErrorCode error);
  void fail_waiters(ErrorCode error);
  void expire_waiters();

  runtime::Loop& loop_;
  PartitionHost& host_;
  NodeId self_;
  TopicPartition name_;
  Uuid topic_id_;
  log::Log* log_;
  std::shared_ptr<const config::TopicSettings> settings_;
  Assignment assignment_{.leader_epoch = LeaderEpoch(), .partition_epoch = -1};
  Offset high_watermark_;
  Offset last_stable_offset_{0};
  std::vector<PartitionWatcher*> watchers_;
  Instant disk_progress_at_;
  bool disk_watched_ = false;
  log::RoomMeter* room_ = nullptr;
  bool moving_ = false;
  bool appends_held_ = false;

  Offset epoch_start_offset_;
  std::vector<Follower> followers_;
  // Stays until the controller has refused it or the partition's epoch has moved.
  std::optional<std::vector<NodeId>> proposed_isr_;
  Instant next_proposal_;
  bool lag_watched_ = false;

  Queue<Waiter> awaiting_write_, awaiting_commit_, awaiting_deletion_;
  log::Marks told_marks_;
  // What the leader of this epoch has said.
  Offset compacted_by_all_{0};
  bool write_check_due_ = false;
  ErrorCode last_refusal_ = ErrorCode::none;
  Instant refused_at_;
  // Those of this period and of the last, each of which is at least as long as a pipeline lasts.
  std::set<ProducerId> refused_, refused_earlier_;
  Instant refusals_since_;
  runtime::Timer expiry_;
};

}  // namespace skidway::replication
