#include "coordinator/transaction/transaction_shard.h"

#include <algorithm>

#include "coordinator/records.h"
#include "metadata/features.h"
#include "protocol/messages/transaction_log_key.h"

namespace skidway::coordinator {
namespace {

constexpr int16_t transaction_key = 0;
// What a record may grow by between its last partition and its end.
constexpr size_t room_for_ending = 256;
constexpr Duration retry_delay = 100ms;
// In one turn of the loop.
constexpr size_t ids_per_slice = 1000;

Bytes key_of(const std::string& id) {
  return encode_tagged(transaction_key, protocol::TransactionLogKey{id}, 0);
}

}  // namespace

TransactionShard::TransactionShard(Shard& shard, TransactionHost& host, const config::Settings& settings)
    : shard_(shard), loop_(shard.loop()), host_(host), settings_(settings), expiry_(loop_) {}

Result<> TransactionShard::replay(const StateRecord& record) {
  protocol::Reader reader(record.key);
  if (reader.int16() != transaction_key) return {};
  const auto key = SKIDWAY_TRY(protocol::decode<protocol::TransactionLogKey>(reader, 0));
  if (record.value) {
    entries_.try_emplace(key.transactional_id, loop_).first->second.transaction =
        SKIDWAY_TRY(Transaction::decode(*record.value));
  } else {
    entries_.erase(key.transactional_id);
  }
  return {};
}

void TransactionShard::on_loaded() {
  for (auto& [id, entry] : entries_) watch(id, entry);
  expiry_.start(settings_.transactional_id_expiration_check_interval, [this] { expire_from(""); });
}

void TransactionShard::on_unloaded() {
  for (Request& request : awaiting_id_) request.reply(ErrorCode::not_coordinator, {});
  for (auto& [id, entry] : entries_) {
    for (Request& request : entry.parked) request.reply(ErrorCode::not_coordinator, {});
  }
}

int16_t TransactionShard::level() const {
  return host_.image().feature_level(metadata::transaction_version_feature);
}

void TransactionShard::apply(std::string id, Rule rule, Reply reply) {
  run({std::move(id), std::move(rule), std::move(reply)});
}

void TransactionShard::run(Request request) {
  if (const ErrorCode error = shard_.writable(); error != ErrorCode::none) return request.reply(error, {});
  const Transaction none;
  const Transaction* current = find(request.id);
  Ruling ruling =
      request.rule(current != nullptr ? *current : none, {loop_.wall_time_ms(), level(), spare_id_});
  if (ruling.error == ErrorCode::coordinator_load_in_progress) return await_id(std::move(request));
  if (ruling.next) {
    if (const ErrorCode error = store(request.id, std::move(*ruling.next)); error != ErrorCode::none)
      return request.reply(error, {});
  }
  if (ruling.error == ErrorCode::concurrent_transactions) return park(std::move(request));
  if (ruling.error != ErrorCode::none) return refuse(std::move(request), ruling.error);
  const auto found = entries_.find(request.id);
  if (found == entries_.end()) return request.reply(ErrorCode::none, {});
  const Entry& entry = found->second;
  auto answer = [producer = entry.transaction.successor(),
                 reply = std::move(request.reply)](ErrorCode error) mutable {
    reply(error, error == ErrorCode::none ? producer : Producer());
  };
  shard_.has_committed(entry.batch) ? answer(ErrorCode::none) : shard_.after_commit(std::move(answer));
}

// A refusal ends a producer, and a deposed coordinator would refuse what its successor has allowed. Only a
// commit shows that there is no successor, so the state is written once more.
void TransactionShard::refuse(Request request, ErrorCode verdict) {
  StateRecord record{key_of(request.id)};
  if (const Transaction* current = find(request.id)) record.value = current->encode(level());
  if (const ErrorCode error = shard_.write({&record, 1}); error != ErrorCode::none)
    return request.reply(error, {});
  shard_.after_commit([verdict, reply = std::move(request.reply)](ErrorCode error) mutable {
    reply(error == ErrorCode::none ? verdict : error, {});
  });
}

ErrorCode TransactionShard::store(const std::string& id, Transaction next) {
  next.updated_ms = loop_.wall_time_ms();
  const StateRecord record{key_of(id), next.encode(level())};
  const bool too_large = record.key.size() + record.value->size() + room_for_ending > shard_.largest_write();
  if (too_large && (next.state == Transaction::State::ongoing || next.state == Transaction::State::empty)) {
    loop_.logger("transaction")
        .warning(
            "Transaction {:.200} cannot have {} partitions: raise max.message.bytes of __transaction_state",
            id, next.partitions.size());
    return ErrorCode::unknown_server_error;
  }
  if (const ErrorCode error = shard_.write({&record, 1}); error != ErrorCode::none) return error;
  if (spare_id_ == next.successor().id) spare_id_ = ProducerId();
  auto& [name, entry] = *entries_.try_emplace(id, loop_).first;
  const bool same_state = std::exchange(entry.transaction, std::move(next)).state == entry.transaction.state;
  entry.batch = shard_.newest_batch();
  if (!same_state) watch(name, entry);
  return ErrorCode::none;
}

// Kafka refuses at once, and so costs the producer a pause before each transaction.
void TransactionShard::park(Request request) {
  Entry& entry = entries_.at(request.id);
  entry.parked.push_back(std::move(request));
  if (entry.patience.pending()) return;
  entry.patience.start(settings_.transaction_completion_wait, [&entry] {
    for (Request& parked : std::exchange(entry.parked, {}))
      parked.reply(ErrorCode::concurrent_transactions, {});
  });
}

void TransactionShard::await_id(Request request) {
  awaiting_id_.push_back(std::move(request));
  host_.next_producer_id(lifetime_.guard([this](ProducerId id) {
    Request first = awaiting_id_.pop_front();
    if (!id.known()) return first.reply(ErrorCode::coordinator_load_in_progress, {});
    spare_id_ = id;
    run(std::move(first));
  }));
}

// `id` is the entry's key, and so lasts as long as its timers.
void TransactionShard::watch(const std::string& id, Entry& entry) {
  const Transaction& transaction = entry.transaction;
  entry.timer.cancel();
  if (transaction.is_ending()) {
    shard_.after_commit([this, &id, &entry](ErrorCode error) {
      if (error == ErrorCode::none) begin_markers(id, entry);
    });
  } else if (!transaction.is_idle()) {
    // The clock of the coordinator that began it may have been ahead.
    const int64_t age_ms = std::max<int64_t>(loop_.wall_time_ms() - transaction.started_ms, 0);
    entry.timer.start(Millis(std::max<int64_t>(transaction.timeout_ms - age_ms, 0)),
                      [this, &id] { abort_overdue(id); });
  }
}

void TransactionShard::abort_overdue(const std::string& id) {
  Entry& entry = entries_.at(id);
  // The abort cancels this.
  entry.timer.start(retry_delay, [this, &id] { abort_overdue(id); });
  const auto rule = [this, id, began = entry.transaction.producer](const Transaction& current,
                                                                   const Circumstances& given) {
    Ruling ruling = current.producer == began ? time_out(current, given) : Ruling();
    if (ruling.next) {
      loop_.logger("transaction")
          .info("Transaction {:.200} is aborted, having been open for more than its timeout of {} ms", id,
                current.timeout_ms);
    }
    return ruling;
  };
  apply(id, rule, [](ErrorCode /*error*/, Producer /*producer*/) {});
}

void TransactionShard::expire_from(const std::string& first) {
  const int64_t oldest_ms = loop_.wall_time_ms() - settings_.transactional_id_expiration.count();
  size_t count = 0;
  for (auto entry = entries_.lower_bound(first); entry != entries_.end();) {
    if (++count > ids_per_slice)
      return expiry_.start(0ms, [this, next = entry->first] { expire_from(next); });
    const Transaction& transaction = entry->second.transaction;
    if (transaction.is_idle() && transaction.updated_ms <= oldest_ms) {
      const StateRecord tombstone{.key = key_of(entry->first)};
      if (shard_.write({&tombstone, 1}) != ErrorCode::none) break;
      entry = entries_.erase(entry);
    } else {
      ++entry;
    }
  }
  expiry_.start(settings_.transactional_id_expiration_check_interval, [this] { expire_from(""); });
}

const Transaction* TransactionShard::find(const std::string& id) const {
  const auto found = entries_.find(id);
  return found == entries_.end() ? nullptr : &found->second.transaction;
}

void TransactionShard::for_each(
    const std::function<void(const std::string&, const Transaction&)>& visit) const {
  for (const auto& [id, entry] : entries_) visit(id, entry.transaction);
}

}  // namespace skidway::coordinator
