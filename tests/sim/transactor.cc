#include "sim/transactor.h"

#include "protocol/messages/add_offsets_to_txn_request.h"
#include "protocol/messages/add_partitions_to_txn_request.h"
#include "protocol/messages/end_txn_request.h"
#include "protocol/messages/init_producer_id_request.h"
#include "protocol/messages/txn_offset_commit_request.h"

namespace skidway::sim {
namespace {

using protocol::ErrorCode;
using runtime::Task;

// The last versions of the older protocol, and the first of the newer.
struct Versions {
  int16_t produce, offset_commit, end;
};
constexpr Versions versions_of(bool newer_protocol) {
  return newer_protocol ? Versions{12, 5, 5} : Versions{11, 4, 4};
}

constexpr auto own_error = [](const auto& response) { return response.error_code; };
constexpr auto produce_error = [](const protocol::ProduceResponse& response) {
  return response.responses.at(0).partition_responses.at(0).error_code;
};

bool is_final(ErrorCode error) {
  using enum ErrorCode;
  return error == none || error == producer_fenced || error == invalid_producer_epoch ||
         error == invalid_producer_id_mapping || error == invalid_txn_state ||
         error == transaction_abortable || error == out_of_order_sequence_number;
}

}  // namespace

Transactor::Transactor(runtime::Loop& loop, const std::vector<Endpoint>& brokers, TransactionLedger& ledger,
                       int32_t owner)
    : loop_(loop),
      random_(loop.random()),
      ledger_(ledger),
      owner_(owner),
      id_(fmt::format("teller{}", owner)),
      coordinator_(loop, brokers),
      group_(loop, brokers) {
  coordinator_.lead_to_transaction(id_);
  for (int32_t partition = 0; partition < transaction_partitions; ++partition)
    leaders_.emplace_back(loop, brokers, partition);
}

template <class Request>
Task<> Transactor::send_late(Route route, Request request, int16_t version, Duration delay) {
  co_await runtime::sleep(loop_, delay);
  std::ignore = co_await route.ask(std::move(request), version);
}

template <class Request, class ErrorOf>
Task<typename Request::Response> Transactor::ask(Route* route, Request request, int16_t version,
                                                 bool may_repeat, ErrorOf error_of) {
  if (may_repeat && random_.one_in(8))
    strays_.spawn(
        send_late(route->twin(), request, version, random_.between(0ms, random_.one_in(2) ? 2s : 50ms)));
  while (true) {
    auto response = co_await route->ask(request, version);
    loop_.logger("transaction")
        .info("{} as {}/{}, in attempt {}: {} v{} gets {}", id_, producer_.id, producer_.epoch, attempt_,
              Request::message_name, version,
              response ? protocol::error_name(error_of(*response)) : "no answer");
    if (response && is_final(error_of(*response))) co_return std::move(*response);
    doubtful_ |= !response;
    co_await route->back_off();
  }
}

Task<> Transactor::run(Duration rest) {
  while (true) {
    co_await runtime::sleep(loop_, random_.between(0ms, rest));
    newer_protocol_ = random_.one_in(2);
    bool going = co_await init(coordinator::Producer());
    while (going && !random_.one_in(30)) {
      going = co_await transact();
      if (going && doubtful_ && !newer_protocol_) going = co_await init(producer_);
      if (random_.one_in(2)) co_await runtime::sleep(loop_, random_.between(0ms, 600ms));
    }
  }
}

Task<bool> Transactor::init(coordinator::Producer claimed) {
  const protocol::InitProducerIdRequest request{id_, transaction_timeout.count(), claimed.id, claimed.epoch};
  const auto response =
      co_await ask(&coordinator_, request, request.max_version, claimed.id.known(), own_error);
  producer_ = {response.producer_id, response.producer_epoch};
  sequences_.clear();
  doubtful_ = false;
  co_return response.error_code == ErrorCode::none;
}

Task<bool> Transactor::transact() {
  const size_t number = attempt_ = ledger_.attempts.size();
  ledger_.attempts.push_back({owner_, random_.one_in(2)});
  if (random_.one_in(12)) co_return co_await abort_before_records(number);
  for (uint64_t i = 0, count = 1 + random_.below(3); i < count; ++i) {
    if (!co_await write(number, i > 0 && random_.one_in(2))) co_return false;
  }
  if (ledger_.attempts[number].commits_offset) {
    if (!co_await commit_offset(number)) co_return false;
  }
  if (random_.one_in(4)) co_await runtime::sleep(loop_, random_.between(0ms, 300ms));
  if (random_.one_in(60)) co_await runtime::sleep(loop_, transaction_timeout);
  if (random_.one_in(40)) co_return false;
  if (random_.one_in(4)) co_return co_await end(false);

  ledger_.attempts[number].outcome = TransactionLedger::Outcome::commit_sent;
  if (!co_await end(true)) co_return false;
  ledger_.attempts[number].outcome = TransactionLedger::Outcome::committed;
  ++ledger_.commits_by_owner[owner_];
  co_return true;
}

protocol::ProduceRequest Transactor::records(size_t number, const TransactionLedger::Write& write) {
  protocol::BatchBuilder batch({.producer_id = producer_.id,
                                .producer_epoch = producer_.epoch,
                                .base_sequence = sequences_[write.partition]++,
                                .transactional = true});
  batch.add(loop_.wall_time_ms(), as_bytes(write.key), as_bytes(std::to_string(number)));
  protocol::ProduceRequest request{.transactional_id = id_, .acks = -1, .timeout_ms = 1500};
  request.topic_data = {{payments_topic, {}, {{write.partition, batch.finish()}}}};
  return request;
}

Task<bool> Transactor::add(int32_t partition) {
  if (newer_protocol_) co_return true;
  const protocol::AddPartitionsToTxnRequest request{
      {}, id_, producer_.id, producer_.epoch, {{payments_topic, {partition}}}};
  const auto error_of = [](const protocol::AddPartitionsToTxnResponse& response) {
    return response.results_by_topic_v3_and_below.at(0).results_by_partition.at(0).partition_error_code;
  };
  const auto response = co_await ask(&coordinator_, request, 3, true, error_of);
  co_return error_of(response) == ErrorCode::none;
}

Task<bool> Transactor::write(size_t number, bool overwrites) {
  std::vector<TransactionLedger::Write>& writes = ledger_.attempts[number].writes;
  const TransactionLedger::Write write{any_partition(),
                                       overwrites ? fmt::format("balance {}/{}", owner_, writes.size())
                                                  : fmt::format("entry {}/{}", number, writes.size())};
  writes.push_back(write);
  if (!co_await add(write.partition)) co_return false;
  const protocol::ProduceRequest request = records(number, write);
  const auto response = co_await ask(&leaders_[write.partition], request,
                                     versions_of(newer_protocol_).produce, true, produce_error);
  if (produce_error(response) == ErrorCode::out_of_order_sequence_number)
    ledger_.violations.push_back(fmt::format("transaction {} was told of a gap in its sequence", number));
  co_return produce_error(response) == ErrorCode::none;
}

Task<bool> Transactor::commit_offset(size_t number) {
  if (!newer_protocol_) {
    const protocol::AddOffsetsToTxnRequest request{id_, producer_.id, producer_.epoch, ledger_group};
    const auto response = co_await ask(&coordinator_, request, request.max_version, true, own_error);
    if (response.error_code != ErrorCode::none) co_return false;
  }
  protocol::TxnOffsetCommitRequest request{id_, ledger_group, producer_.id, producer_.epoch};
  request.topics = {{payments_topic, {}, {{owner_, Offset(static_cast<int64_t>(number))}}}};
  const auto error_of = [](const auto& response) {
    return response.topics.at(0).partitions.at(0).error_code;
  };
  const auto response =
      co_await ask(&group_, request, versions_of(newer_protocol_).offset_commit, newer_protocol_, error_of);
  co_return error_of(response) == ErrorCode::none;
}

// The records race with the marker, as those of a producer that gave up waiting for them do.
Task<bool> Transactor::abort_before_records(size_t number) {
  const TransactionLedger::Write write{any_partition(), fmt::format("entry {}/late", number)};
  if (!co_await add(write.partition)) co_return false;
  const protocol::ProduceRequest request = records(number, write);
  strays_.spawn(send_late(leaders_[write.partition].twin(), request, versions_of(newer_protocol_).produce,
                          random_.between(0ms, random_.one_in(2) ? 200ms : 2ms)));
  co_await runtime::sleep(loop_, random_.between(0ms, 30ms));
  if (!co_await end(false)) co_return false;
  if (!newer_protocol_) co_await runtime::sleep(loop_, 300ms);
  ++ledger_.reached["records that race with their marker"];
  doubtful_ = true;
  co_return true;
}

Task<bool> Transactor::end(bool commit) {
  const protocol::EndTxnRequest request{id_, producer_.id, producer_.epoch, commit};
  const auto response =
      co_await ask(&coordinator_, request, versions_of(newer_protocol_).end, newer_protocol_, own_error);
  if (response.error_code != ErrorCode::none) {
    ++ledger_.reached["a fenced producer"];
    co_return false;
  }
  if (newer_protocol_) {
    producer_ = {response.producer_id, response.producer_epoch};
    sequences_.clear();
  }
  co_return true;
}

}  // namespace skidway::sim
