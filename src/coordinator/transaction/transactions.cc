#include "coordinator/transaction/transactions.h"

#include <algorithm>

#include "coordinator/placement.h"
#include "coordinator/transaction/transaction_shard.h"
#include "metadata/topic_name.h"

namespace skidway::coordinator {

Transactions::Transactions(replication::ReplicaSet& replicas, TransactionHost& host,
                           const config::Settings& settings)
    : replicas_(replicas),
      settings_(settings),
      patterns_(replicas.loop()),
      shards_(replicas, metadata::transactions_topic, settings.offsets_commit_timeout,
              [&host, &settings](Shard& shard) {
                return std::make_unique<TransactionShard>(shard, host, settings);
              }) {}

Transactions::~Transactions() = default;

int32_t Transactions::partition_of(std::string_view id) const {
  const metadata::Topic* topic = replicas_.image().topic(metadata::transactions_topic);
  const int32_t count = topic != nullptr ? topic->partition_count() : 0;
  return partition_for(id, count > 0 ? count : settings_.transaction_topic_num_partitions);
}

Result<TransactionShard*, ErrorCode> Transactions::shard_of(std::string_view id) const {
  if (id.empty()) return std::unexpected(ErrorCode::invalid_request);
  return shards_.find(partition_of(id));
}

template <class Rule>
void Transactions::apply(const std::string& id, Rule rule, Reply reply) {
  const auto shard = shard_of(id);
  if (!shard) return reply(shard.error(), {});
  (*shard)->apply(id, std::move(rule), std::move(reply));
}

void Transactions::init(const std::string& id, Producer claimed, int32_t timeout_ms, Reply reply) {
  if (timeout_ms <= 0 || Millis(timeout_ms) > settings_.transaction_max_timeout)
    return reply(ErrorCode::invalid_transaction_timeout, {});
  const auto rule = [=](const Transaction& current, const Circumstances& given) {
    return coordinator::init(current, claimed, timeout_ms, given);
  };
  apply(id, rule, std::move(reply));
}

void Transactions::enlist(Enlistment enlistment, runtime::Callback<ErrorCode> reply) {
  // This loop's image may be behind the asker's, and markers go only to the partitions that it has.
  for (const auto& [topic, index] : enlistment.partitions) {
    if (replicas_.image().partition(topic, index) == nullptr)
      return reply(ErrorCode::coordinator_load_in_progress);
  }
  Reply answer = [reply = std::move(reply)](ErrorCode error, Producer /*same*/) mutable { reply(error); };
  const std::string id = std::move(enlistment.transactional_id);
  if (const auto shard = shard_of(id); shard && (*shard)->epoch() < enlistment.least_coordinator_epoch)
    return answer(ErrorCode::not_coordinator, {});
  auto rule = [asked = std::move(enlistment)](const Transaction& current, const Circumstances& given) {
    return asked.verify_only ? verify(current, asked.producer, asked.partitions)
                             : add(current, asked.producer, asked.partitions, asked.protocol, given);
  };
  apply(id, std::move(rule), std::move(answer));
}

void Transactions::enlist_offsets(const std::string& id, Producer claimed, int32_t offsets_partition,
                                  Reply reply) {
  const auto rule = [=](const Transaction& current, const Circumstances& given) {
    const TopicPartition partition{std::string(metadata::offsets_topic), offsets_partition};
    return add(current, claimed, {&partition, 1}, 0, given);
  };
  apply(id, rule, std::move(reply));
}

void Transactions::end(const std::string& id, Producer claimed, bool commit, int16_t protocol, Reply reply) {
  const auto rule = [=](const Transaction& current, const Circumstances& given) {
    return coordinator::end(current, claimed, commit, protocol, given);
  };
  apply(id, rule, std::move(reply));
}

protocol::DescribeTransactionsResponse::TransactionState Transactions::describe(const std::string& id) const {
  const auto shard = shard_of(id);
  const Transaction* transaction = shard ? (*shard)->find(id) : nullptr;
  protocol::DescribeTransactionsResponse::TransactionState described{.transactional_id = id};
  if (transaction == nullptr) {
    described.error_code = shard ? ErrorCode::transactional_id_not_found : shard.error();
    return described;
  }
  described.transaction_state = transaction->state_name();
  described.transaction_timeout_ms = transaction->timeout_ms;
  described.transaction_start_time_ms = transaction->started_ms;
  described.producer_id = transaction->producer.id;
  described.producer_epoch = transaction->producer.epoch;
  for (const auto& [topic, index] : transaction->partitions) {
    if (described.topics.empty() || described.topics.back().topic != topic)
      described.topics.push_back({topic});
    described.topics.back().partitions.push_back(index);
  }
  return described;
}

protocol::ListTransactionsResponse Transactions::list(
    const protocol::ListTransactionsRequest& request) const {
  protocol::ListTransactionsResponse response;
  const std::set<std::string_view> states(request.state_filters.begin(), request.state_filters.end());
  for (const std::string_view state : states) {
    if (std::ranges::count(Transaction::state_names, state) == 0)
      response.unknown_state_filters.emplace_back(state);
  }
  const std::set<ProducerId> producers(request.producer_id_filters.begin(),
                                       request.producer_id_filters.end());
  const int64_t now_ms = replicas_.loop().wall_time_ms();
  const auto consider = [&](const std::string& id, const Transaction& transaction) {
    if ((states.empty() || states.contains(transaction.state_name())) &&
        (producers.empty() || producers.contains(transaction.producer.id)) &&
        (request.duration_filter < 0 || now_ms - transaction.started_ms > request.duration_filter))
      response.transaction_states.push_back(
          {id, transaction.producer.id, std::string(transaction.state_name())});
  };
  response.error_code = shards_.for_each([&](const TransactionShard& shard) { shard.for_each(consider); });
  return response;
}

void Transactions::keep_matching(const std::string& pattern, Listing listing,
                                 runtime::Callback<Listing> done) {
  if (pattern.empty()) return done(std::move(listing));
  auto match = [pattern, listing = std::move(listing)]() mutable {
    std::vector<std::string> ids;
    for (const auto& each : listing.transaction_states) ids.push_back(each.transactional_id);
    ids = names_matching(pattern, ids);
    const std::set<std::string_view> matching(ids.begin(), ids.end());
    std::erase_if(listing.transaction_states,
                  [&](const auto& each) { return !matching.contains(each.transactional_id); });
    return std::move(listing);
  };
  patterns_.check(pattern, [&loop = replicas_.loop(), match = std::move(match),
                            done = std::move(done)](const Result<>& valid) mutable {
    if (!valid) return done({.error_code = ErrorCode::invalid_regular_expression});
    loop.compute(std::move(match), std::move(done));
  });
}

}  // namespace skidway::coordinator
