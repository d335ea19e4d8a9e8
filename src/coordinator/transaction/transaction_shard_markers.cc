// How a decided transaction gets its marker into each of its partitions, however their leaders change.

#include "coordinator/transaction/transaction_shard.h"

namespace skidway::coordinator {
namespace {

constexpr Duration resend_interval = 25ms;
constexpr Duration warning_interval = 30s;

// The second says that the partition has already seen what came after the transaction.
bool is_marked(ErrorCode receipt) {
  return receipt == ErrorCode::none || receipt == ErrorCode::invalid_producer_epoch;
}

}  // namespace

void TransactionShard::begin_markers(const std::string& id, Entry& entry) {
  entry.decision = shard_.end_offset();
  entry.last_refusal = ErrorCode::none;
  entry.warn_at = loop_.now() + warning_interval;
  for (const TopicPartition& partition : entry.transaction.partitions)
    entry.unmarked[partition] = LeaderEpoch();
  send_markers(id, entry);
}

void TransactionShard::send_markers(const std::string& id, Entry& entry) {
  const Transaction& transaction = entry.transaction;
  entry.timer.start(resend_interval, [this, &id, &entry] { send_markers(id, entry); });
  std::map<NodeId, std::map<TopicPartition, LeaderEpoch>> by_leader;
  std::erase_if(entry.unmarked, [this](const auto& unmarked) {
    return host_.image().partition(unmarked.first.topic, unmarked.first.partition) == nullptr;
  });
  if (loop_.now() >= entry.warn_at && !entry.unmarked.empty()) {
    entry.warn_at = loop_.now() + 10 * warning_interval;
    loop_.logger("transaction")
        .warning(
            "Transaction {:.200} is decided, but holds readers back until {} takes its marker. The last "
            "answer was {}",
            id, entry.unmarked.begin()->first, protocol::error_name(entry.last_refusal));
  }
  for (auto& [name, sent_to] : entry.unmarked) {
    const metadata::Partition& partition = *host_.image().partition(name.topic, name.partition);
    if (partition.leader.known() && sent_to != partition.leader_epoch)
      by_leader[partition.leader][name] = sent_to = partition.leader_epoch;
  }
  for (auto& [leader, partitions] : by_leader) {
    const Markers markers{transaction.producer,
                          {transaction.state == Transaction::State::prepare_commit, epoch()},
                          transaction.protocol,
                          entry.decision,
                          std::move(partitions)};
    host_.send(leader, markers,
               lifetime_.guard([this, id, markers](const TransactionHost::Receipts& receipts) {
                 note_receipts(id, markers, receipts);
               }));
  }
  if (entry.unmarked.empty()) finish(id, entry);
}

void TransactionShard::note_receipts(const std::string& id, const Markers& sent,
                                     const TransactionHost::Receipts& receipts) {
  const auto found = entries_.find(id);
  if (found == entries_.end() || found->second.decision != sent.decision) return;
  Entry& entry = found->second;
  for (const auto& [name, leader_epoch] : sent.partitions) {
    const auto unmarked = entry.unmarked.find(name);
    // Only the leader that has the newest request will know it for a repetition, should it come late.
    if (unmarked == entry.unmarked.end() || unmarked->second != leader_epoch) continue;
    const ErrorCode receipt = receipts.contains(name) ? receipts.at(name) : ErrorCode::network_exception;
    if (is_marked(receipt)) {
      entry.unmarked.erase(unmarked);
    } else {
      unmarked->second = LeaderEpoch();
      entry.last_refusal = receipt;
    }
  }
  if (entry.unmarked.empty()) finish(id, entry);
}

// Should the record be refused, the timer of `send_markers` leads here again.
void TransactionShard::finish(const std::string& id, Entry& entry) {
  if (store(id, completed(entry.transaction)) != ErrorCode::none) return;
  entry.decision = Offset();
  entry.patience.cancel();
  for (Request& request : std::exchange(entry.parked, {})) run(std::move(request));
}

}  // namespace skidway::coordinator
