#include "coordinator/shard.h"

#include <algorithm>

namespace skidway::coordinator {
namespace {

// About a millisecond of the loop's time.
constexpr size_t load_slice_bytes = 256 << 10;
constexpr Duration load_retry_delay = 10s;
// The most that a record takes beside its key and value.
constexpr size_t record_overhead = 32;

ErrorCode coordinator_error(ErrorCode append_error) {
  switch (append_error) {
    case ErrorCode::not_enough_replicas:
    case ErrorCode::not_enough_replicas_after_append:
    case ErrorCode::request_timed_out:
      return ErrorCode::coordinator_not_available;
    default:
      return ErrorCode::not_coordinator;
  }
}

size_t size_of(std::span<const StateRecord> records) {
  size_t size = 0;
  for (const StateRecord& record : records)
    size += record_overhead + record.key.size() + (record.value ? record.value->size() : 0);
  return size;
}

// A slice of `source` where the bytes lie in it, as they do unless the batch is compressed.
Bytes share(const Bytes& source, ByteSpan bytes, bool copy) {
  return copy ? Bytes::copy_of(bytes)
              : source.slice(static_cast<size_t>(bytes.data() - source.data()), bytes.size());
}

}  // namespace

Shard::Shard(runtime::Loop& loop, std::shared_ptr<replication::Partition> partition, Millis commit_timeout,
             Factory factory)
    : loop_(loop),
      partition_(std::move(partition)),
      commit_timeout_(commit_timeout),
      factory_(std::move(factory)),
      logger_(loop.logger("coordinator")),
      retry_(loop) {
  partition_->watch(*this);
  start_loading();
}

Shard::~Shard() { partition_->unwatch(*this); }

Result<StateMachine*, ErrorCode> Shard::machine() const {
  if (status_ != ErrorCode::none) return std::unexpected(status_);
  return machine_.get();
}

void Shard::unload() { drop_machine(ErrorCode::not_coordinator); }

void Shard::drop_machine(ErrorCode error) {
  status_ = error;
  lifetime_.renew();
  retry_.cancel();
  awaits_high_watermark_ = false;
  gathering_.reset();
  batches_committed_ = batches_begun_;
  for (Waiter& waiter : std::exchange(waiters_, {})) waiter.done(error);
  if (const auto machine = std::move(machine_)) machine->on_unloaded();
}

void Shard::start_loading() {
  if (partition_->check_leader(LeaderEpoch()) != ErrorCode::none) return unload();
  status_ = ErrorCode::coordinator_load_in_progress;
  machine_ = factory_(*this);
  next_to_load_ = partition_->log().start_offset();
  // All that is in a leader's log will commit, so the machine must know of it before it decides anything.
  load_until_ = partition_->log().end_offset();
  load_more();
}

void Shard::load_more() {
  if (partition_->check_leader(LeaderEpoch()) != ErrorCode::none) return unload();
  if (next_to_load_ >= load_until_) {
    status_ = ErrorCode::none;
    return machine_->on_loaded();
  }
  Result<log::Records> records =
      partition_->log().read(next_to_load_, load_slice_bytes, partition_->high_watermark(), true);
  if (!records) return finish_slice(std::unexpected(std::move(records).error()));
  if (records->batches.empty()) {
    awaits_high_watermark_ = true;
    return;
  }
  loop_.compute([batches = std::move(records->batches)] { return batches.gather(); },
                lifetime_.guard([this](const Result<Bytes>& batches) { finish_slice(batches); }));
}

void Shard::on_change(replication::Change change) {
  if (change == replication::Change::committed && std::exchange(awaits_high_watermark_, false)) {
    loop_.post(lifetime_.guard([this] { load_more(); }));
  }
}

void Shard::finish_slice(const Result<Bytes>& batches) {
  const Result<> replayed = batches ? replay(*batches) : std::unexpected(batches.error());
  if (replayed) return load_more();
  logger_.error("Cannot load {} at offset {}, so nothing that it holds is served: {}", partition_->name(),
                next_to_load_, replayed.error().message);
  if (!partition_->stopped()) partition_->log().suspect(next_to_load_);
  drop_machine(ErrorCode::coordinator_not_available);
  retry_.start(load_retry_delay, [this] { start_loading(); });
}

Result<> Shard::replay(const Bytes& batches) {
  protocol::Decompressor decompressor;
  protocol::BatchSplitter splitter(batches.span());
  while (const auto batch = splitter.next()) {
    if (!batch->crc_matches()) return fail(Failure::corrupt, "a batch does not match its checksum");
    auto records = SKIDWAY_TRY(protocol::RecordReader::open(*batch, decompressor));
    for (protocol::Record record; records.next(record);) SKIDWAY_TRY(replay(*batch, record, batches));
    if (records.malformed()) return fail(Failure::corrupt, "a record is malformed");
    next_to_load_ = batch->end_offset();
  }
  if (!splitter.rest().empty()) return fail(Failure::corrupt, "a batch is malformed");
  return {};
}

Result<> Shard::replay(const protocol::BatchView& batch, const protocol::Record& record,
                       const Bytes& source) {
  if (batch.is_control()) {
    machine_->end_transaction(batch.producer_id(),
                              protocol::control_type(record) == protocol::ControlType::commit);
    return {};
  }
  if (!record.key) return {};
  const bool copy = batch.compression() != protocol::Compression::none;
  StateRecord state{.key = share(source, *record.key, copy)};
  if (record.value) state.value = share(source, *record.value, copy);
  if (batch.is_transactional()) state.transaction = batch.producer_id();
  return machine_->replay(state);
}

size_t Shard::largest_write() const {
  return static_cast<size_t>(
      std::min(partition_->settings().max_message_bytes, partition_->settings().segment_bytes));
}

bool Shard::fits(std::span<const StateRecord> records) const {
  return protocol::BatchView::header_size + size_of(records) <= largest_write();
}

ErrorCode Shard::writable() const {
  if (status_ != ErrorCode::none || !partition_->is_leader()) return ErrorCode::not_coordinator;
  // Refusing here spares the reload that a refused batch would cost.
  return partition_->enough_in_sync() ? ErrorCode::none : ErrorCode::coordinator_not_available;
}

void Shard::write_or_reload(std::span<const StateRecord> records) {
  const size_t step = fits(records) ? records.size() : 1;
  for (size_t i = 0; i < records.size() && status_ == ErrorCode::none; i += step) {
    const ErrorCode error = write(records.subspan(i, step));
    if (error == ErrorCode::none) continue;
    // The machine is in the middle of its work, so it stays until the turn ends, but nothing gets out.
    status_ = ErrorCode::coordinator_not_available;
    gathering_.reset();
    defer_outcome(++batches_begun_, error);
  }
}

ErrorCode Shard::write(std::span<const StateRecord> records) {
  if (const ErrorCode error = writable(); error != ErrorCode::none) return error;
  if (!fits(records)) return ErrorCode::message_too_large;
  if (records.empty()) return ErrorCode::none;

  if (gathering_ && gathering_->size() + size_of(records) > largest_write()) flush();
  if (!gathering_) {
    gathering_.emplace();
    ++batches_begun_;
    loop_.defer(lifetime_.guard([this] { flush(); }));
  }
  add(*gathering_, records);
  return ErrorCode::none;
}

ErrorCode Shard::write(std::span<const StateRecord> records, Producer producer) {
  if (const ErrorCode error = writable(); error != ErrorCode::none) return error;
  if (!fits(records)) return ErrorCode::message_too_large;
  protocol::BatchBuilder batch({.producer_id = producer.id,
                                .producer_epoch = producer.epoch,
                                .base_sequence = 0,
                                .transactional = true});
  add(batch, records);
  const ErrorCode error = append_alone(batch.finish(), {.coordinator = true});
  return error == ErrorCode::none || error == ErrorCode::invalid_producer_epoch ? error
                                                                                : coordinator_error(error);
}

void Shard::write_marker(Producer producer, log::Marker marker, const log::Origin& origin,
                         runtime::Callback<ErrorCode> done) {
  if (writable() != ErrorCode::none) return done(ErrorCode::not_leader_or_follower);
  const ErrorCode refusal =
      append_alone(log::marker_batch(producer.id, producer.epoch, marker, loop_.wall_time_ms()), origin);
  if (refusal != ErrorCode::none) return done(refusal);
  after_commit([this, producer, marker, done = std::move(done)](ErrorCode error) mutable {
    if (error != ErrorCode::none) return done(ErrorCode::not_leader_or_follower);
    machine_->end_transaction(producer.id, marker.commit);
    done(ErrorCode::none);
  });
}

void Shard::add(protocol::BatchBuilder& batch, std::span<const StateRecord> records) const {
  for (const StateRecord& record : records) {
    batch.add(loop_.wall_time_ms(), record.key.span(),
              record.value ? std::optional(record.value->span()) : std::nullopt);
  }
}

void Shard::flush() {
  if (!gathering_) return;
  Bytes batch = gathering_->finish();
  gathering_.reset();
  if (const ErrorCode refusal = append(std::move(batch), batches_begun_); refusal != ErrorCode::none)
    defer_outcome(batches_begun_, refusal);
}

// The machine has not acted on it, so a refusal costs no reload.
ErrorCode Shard::append_alone(Bytes batch, const log::Origin& origin) {
  flush();
  const ErrorCode refusal = append(std::move(batch), batches_begun_ + 1, origin);
  if (refusal == ErrorCode::none) ++batches_begun_;
  return refusal;
}

// Gives an error if the batch is refused outright. Otherwise `on_appended` follows.
ErrorCode Shard::append(Bytes batch, uint64_t number, const log::Origin& origin) {
  auto done = [this, number](const replication::AppendOutcome& outcome) {
    if (outcome.first_offset.known()) return defer_outcome(number, outcome.error);
    refusal_ = outcome.error;
  };
  partition_->append(std::move(batch), replication::Acks::all, commit_timeout_, lifetime_.guard(done),
                     origin);
  return std::exchange(refusal_, ErrorCode::none);
}

// The partition may answer in the middle of the machine's work, so its answer waits for the turn's end.
void Shard::defer_outcome(uint64_t batch, ErrorCode error) {
  loop_.defer(lifetime_.guard([this, batch, error] { on_appended(batch, error); }));
}

void Shard::on_appended(uint64_t batch, ErrorCode error) {
  if (error != ErrorCode::none) {
    logger_.warning("A write to {} did not commit ({}), so its state is loaded again", partition_->name(),
                    protocol::error_name(error));
    drop_machine(coordinator_error(error));
    return start_loading();
  }
  batches_committed_ = batch;
  while (!waiters_.empty() && waiters_.front().batch <= batch) {
    Waiter waiter = std::move(waiters_.front());
    waiters_.pop_front();
    waiter.done(ErrorCode::none);
  }
}

void Shard::after_commit(runtime::Callback<ErrorCode> done) {
  if (batches_committed_ == batches_begun_) return done(status_);
  waiters_.push_back({batches_begun_, std::move(done)});
}

}  // namespace skidway::coordinator
