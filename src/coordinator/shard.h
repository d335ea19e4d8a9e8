// The runtime of a state machine that is kept in a partition which this broker leads.
//
// It replays the partition's committed records into a new machine, in slices, and only then offers it.
// The records that the machine writes in a turn leave as one batch. If a batch does not commit, the machine
// is dropped and loaded again, so that no state outlives records that were lost.
#pragma once

#include <deque>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "protocol/record_batch.h"
#include "replication/partition.h"

namespace skidway::coordinator {

using protocol::ErrorCode;

struct Producer {
  bool operator==(const Producer&) const = default;

  ProducerId id;
  int16_t epoch = -1;
};

struct StateRecord {
  Bytes key;
  std::optional<Bytes> value;  // None deletes the key.
  // In replay: known if it counts only once this producer's transaction commits.
  ProducerId transaction;
};

class StateMachine {
 public:
  virtual ~StateMachine() = default;

  // Copy what is to be kept: a record is a slice of much else.
  virtual Result<> replay(const StateRecord& record) = 0;
  // In replay, and whenever a marker has committed.
  virtual void end_transaction(ProducerId /*producer*/, bool /*commit*/) {}
  virtual void on_loaded() = 0;
  // Just before it is destroyed, to answer whoever still waits.
  virtual void on_unloaded() = 0;
};

class Shard final : replication::PartitionWatcher {
 public:
  using Factory = std::function<std::unique_ptr<StateMachine>(Shard&)>;

  Shard(runtime::Loop& loop, std::shared_ptr<replication::Partition> partition, Millis commit_timeout,
        Factory factory);
  ~Shard() override;

  runtime::Loop& loop() const { return loop_; }
  LeaderEpoch epoch() const { return partition_->leader_epoch(); }
  Offset end_offset() const { return partition_->stopped() ? Offset() : partition_->log().end_offset(); }
  // Or why there is none now.
  Result<StateMachine*, ErrorCode> machine() const;
  // Answers all that waits with NOT_COORDINATOR.
  void unload();

  // In bytes, with the framing of the batch and its records.
  size_t largest_write() const;
  bool fits(std::span<const StateRecord> records) const;
  // Whether a write of a size that fits would be taken. The answer holds until the turn ends.
  ErrorCode writable() const;
  // The records commit together or not at all. After an error nothing was written, and the machine stays.
  [[nodiscard]] ErrorCode write(std::span<const StateRecord> records);
  // The same as a part of a transaction, which the partition has admitted in this very turn.
  [[nodiscard]] ErrorCode write(std::span<const StateRecord> records, Producer producer);
  // `done` gets what a partition would answer.
  void write_marker(Producer producer, log::Marker marker, const log::Origin& origin,
                    runtime::Callback<ErrorCode> done);
  // For records of a change that the machine has already made. They commit in order, and together if they
  // fit in a batch. If one is refused, the machine is loaded again.
  void write_or_reload(std::span<const StateRecord> records);
  // Marks all that has been written so far.
  uint64_t newest_batch() const { return batches_begun_; }
  bool has_committed(uint64_t batch) const { return batch <= batches_committed_; }
  // Calls `done`, while the machine still exists, once all that has been written so far has committed or has
  // failed to. If nothing is under way, that is within this call.
  void after_commit(runtime::Callback<ErrorCode> done);

 private:
  struct Waiter {
    uint64_t batch = 0;
    runtime::Callback<ErrorCode> done;
  };

  void start_loading();
  void load_more();
  void finish_slice(const Result<Bytes>& batches);
  Result<> replay(const Bytes& batches);
  Result<> replay(const protocol::BatchView& batch, const protocol::Record& record, const Bytes& source);
  void on_change(replication::Change change) override;

  void add(protocol::BatchBuilder& batch, std::span<const StateRecord> records) const;
  void flush();
  ErrorCode append(Bytes batch, uint64_t number, const log::Origin& origin = {});
  ErrorCode append_alone(Bytes batch, const log::Origin& origin);
  void defer_outcome(uint64_t batch, ErrorCode error);
  void on_appended(uint64_t batch, ErrorCode error);
  void drop_machine(ErrorCode error);

  runtime::Loop& loop_;
  std::shared_ptr<replication::Partition> partition_;
  Millis commit_timeout_;
  Factory factory_;
  Logger logger_;
  ErrorCode status_ = ErrorCode::coordinator_load_in_progress;

  Offset next_to_load_;
  Offset load_until_;
  bool awaits_high_watermark_ = false;

  runtime::Timer retry_;

  std::optional<protocol::BatchBuilder> gathering_;
  uint64_t batches_begun_ = 0;
  uint64_t batches_committed_ = 0;
  std::deque<Waiter> waiters_;
  ErrorCode refusal_ = ErrorCode::none;

  std::unique_ptr<StateMachine> machine_;
  runtime::Lifetime lifetime_;
};

}  // namespace skidway::coordinator
