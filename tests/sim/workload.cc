#include "sim/workload.h"

#include <algorithm>

#include "protocol/messages/create_topics_request.h"
#include "protocol/messages/fetch_request.h"
#include "protocol/messages/find_coordinator_request.h"
#include "protocol/messages/init_producer_id_request.h"
#include "protocol/messages/metadata_request.h"
#include "protocol/messages/offset_commit_request.h"
#include "protocol/messages/offset_fetch_request.h"
#include "protocol/messages/produce_request.h"
#include "protocol/record_batch.h"

namespace skidway::sim {
namespace {

using protocol::ErrorCode;
using runtime::Task;
using TopicMetadata = protocol::MetadataResponse::MetadataResponseTopic;

constexpr const char* topic = "payments";
constexpr const char* group = "ledger";
constexpr Duration timeout = 2s;
constexpr Duration backoff = 50ms;
constexpr NodeId any_replica{-2};

// Mostly small, and now and then large enough to go past the journal.
std::string value_of(int32_t partition, int32_t sequence) {
  const size_t padding = sequence % 97 == 96 ? 150'000 : sequence % 7 * 40;
  return fmt::format("{}/{}/{}", partition, sequence, std::string(padding, 'x'));
}

}  // namespace

// A connection to the broker that is thought to lead a partition or, without one, to coordinate the group.
class Workload::Route {
 public:
  Route(Workload& workload, std::optional<int32_t> partition) : workload_(workload), partition_(partition) {}

  void connect(const Endpoint& broker) {
    client_ = std::make_unique<rpc::Client>(workload_.loop_, broker, "sim");
  }

  // Asks until there is an answer that `error_of` finds no error in.
  template <class Request, class ErrorOf>
  Task<typename Request::Response> insist(Request request, ErrorOf error_of) {
    while (true) {
      if (!client_) co_await find();
      auto response = co_await client_->call(request, timeout);
      if (response && error_of(*response) == ErrorCode::none) co_return std::move(*response);
      if (!fixed) client_.reset();
      co_await runtime::sleep(workload_.loop_, backoff);
    }
  }

  // From any broker.
  template <class Request>
  Task<rpc::Client::Answer<Request>> ask_around(Request request) {
    co_await runtime::sleep(workload_.loop_, 5ms);
    connect(workload_.brokers_[workload_.loop_.random().below(workload_.brokers_.size())]);
    co_return co_await client_->call(std::move(request), timeout);
  }

  Task<TopicMetadata> describe() {
    const protocol::MetadataRequest request{.topics = {{{.name = topic}}},
                                            .allow_auto_topic_creation = false};
    while (true) {
      auto response = co_await ask_around(request);
      if (response && response->topics.at(0).error_code == ErrorCode::none) co_return response->topics[0];
    }
  }

  bool fixed = false;

 private:
  Task<> find() {
    NodeId broker;
    const protocol::FindCoordinatorRequest request{.coordinator_keys = {group}};
    while (!broker.known()) {
      if (partition_) {
        const TopicMetadata metadata = co_await describe();
        broker = metadata.partitions.at(*partition_).leader_id;
      } else if (const auto response = co_await ask_around(request)) {
        broker = response->coordinators.at(0).node_id;
      }
    }
    const Endpoint endpoint{fmt::format("node{}", broker), workload_.brokers_[0].port};
    connect(endpoint);
  }

  Workload& workload_;
  std::optional<int32_t> partition_;
  std::unique_ptr<rpc::Client> client_;
};

Workload::Workload(World& world, std::vector<Endpoint> brokers, int partitions)
    : world_(world),
      loop_(world.add_machine("clients").add_loop()),
      brokers_(std::move(brokers)),
      histories_(partitions) {
  clients_.spawn(begin());
}

Task<> Workload::begin() {
  const auto partitions = static_cast<int32_t>(histories_.size());
  protocol::CreateTopicsRequest request;
  request.topics = {{topic, partitions, static_cast<int16_t>(std::min<size_t>(3, brokers_.size()))}};
  Route route(*this, std::nullopt);
  for (bool exists = false; !exists;) {
    const auto response = co_await route.ask_around(request);
    const ErrorCode error = response ? response->topics.at(0).error_code : ErrorCode::network_exception;
    exists = error == ErrorCode::none || error == ErrorCode::topic_already_exists;
  }
  const TopicMetadata metadata = co_await route.describe();
  topic_id_ = metadata.topic_id;
  for (int32_t partition = 0; partition < partitions; ++partition) {
    clients_.spawn(produce(partition));
    clients_.spawn(follow_tail(partition));
  }
  clients_.spawn(commit_offsets());
}

Task<> Workload::produce(int32_t partition) {
  Route route(*this, partition);
  const protocol::InitProducerIdRequest anonymous{.transactional_id = std::nullopt};
  const auto error_of_init = [](const auto& response) { return response.error_code; };
  const protocol::InitProducerIdResponse identity = co_await route.insist(anonymous, error_of_init);
  const auto error_of = [](const protocol::ProduceResponse& response) {
    return response.responses.at(0).partition_responses.at(0).error_code;
  };
  for (int32_t sequence = 0;;) {
    const auto count = static_cast<int32_t>(1 + loop_.random().below(3));
    protocol::BatchBuilder batch(
        {.producer_id = identity.producer_id, .producer_epoch = 0, .base_sequence = sequence});
    for (int32_t i = 0; i < count; ++i) {
      batch.add(loop_.wall_time_ms(), std::nullopt, as_bytes(value_of(partition, sequence + i)));
    }
    protocol::ProduceRequest request{.acks = -1, .timeout_ms = 1500};
    request.topic_data = {{topic, topic_id_, {{partition, batch.finish()}}}};
    const protocol::ProduceResponse response = co_await route.insist(std::move(request), error_of);
    const Offset first = response.responses[0].partition_responses[0].base_offset;
    for (int32_t i = 0; i < count; ++i) witness(partition, first + i, value_of(partition, sequence + i));
    sequence += count;
    ++histories_[partition].acknowledged;
    co_await runtime::sleep(loop_, loop_.random().between(0ms, 30ms));
  }
}

void Workload::witness(int32_t partition, Offset offset, const std::string& value) {
  histories_[partition].known_end = std::max(histories_[partition].known_end, offset + 1);
  // With one producer, "once and in order" leaves each offset a single possible value.
  EXPECT_TRUE(value == value_of(partition, static_cast<int32_t>(offset.value)))
      << "offset " << offset.value << " of partition " << partition << " holds " << value.substr(0, 20);
}

// One fetch. Returns the offset to go on from.
Task<Offset> Workload::read(Route* route, NodeId reader, int32_t partition, Offset from) {
  protocol::FetchRequest request{.replica_state = {reader}, .max_wait_ms = 500, .min_bytes = 1};
  request.topics = {
      {topic, topic_id_, {{.partition = partition, .fetch_offset = from, .partition_max_bytes = 50'000}}}};
  const auto error_of = [](const protocol::FetchResponse& response) {
    return response.responses.at(0).partitions.at(0).error_code;
  };
  const protocol::FetchResponse response = co_await route->insist(std::move(request), error_of);
  const Bytes bytes = response.responses[0].partitions[0].records.gather().value();
  protocol::BatchSplitter batches(bytes.span());
  protocol::Decompressor decompressor;
  while (const std::optional<protocol::BatchView> batch = batches.next()) {
    EXPECT_TRUE(batch->crc_matches());
    const std::vector<protocol::Record> records = protocol::read_records(*batch, decompressor).value();
    for (const protocol::Record& record : records) {
      EXPECT_EQ(record.offset.value, from.value);
      witness(partition, record.offset, std::string(as_text(*record.value)));
      from = record.offset + 1;
    }
  }
  co_return from;
}

Task<> Workload::follow_tail(int32_t partition) {
  Route route(*this, partition);
  for (Offset next(0);;) next = co_await read(&route, NodeId(), partition, next);
}

Task<> Workload::commit_offsets() {
  Route route(*this, std::nullopt);
  const auto error_of = [](const auto& response) {
    return response.topics.at(0).partitions.at(0).error_code;
  };
  while (true) {
    protocol::OffsetCommitRequest request{.group_id = group};
    request.topics = {{topic, topic_id_, {{.committed_offset = Offset(committed_ + 1)}}}};
    co_await route.insist(std::move(request), error_of);
    ++committed_;
    co_await runtime::sleep(loop_, loop_.random().between(0ms, 60ms));
    if (loop_.random().one_in(3)) co_await check_commit();
  }
}

Task<> Workload::check_commit() {
  Route route(*this, std::nullopt);
  protocol::OffsetFetchRequest request;
  request.groups = {{.group_id = group, .topics = {{{topic, topic_id_, {0}}}}}};
  const auto error_of = [this](const protocol::OffsetFetchResponse& response) {
    const auto& answer = response.groups.at(0);
    if (answer.error_code != ErrorCode::none) return answer.error_code;
    const bool current = answer.topics.at(0).partitions.at(0).committed_offset.value >= committed_;
    return current ? ErrorCode::none : ErrorCode::not_coordinator;
  };
  co_await route.insist(std::move(request), error_of);
}

Task<> Workload::check_replicas() {
  Route any(*this, std::nullopt);
  const auto complete = [](const auto& partition) {
    return partition.isr_nodes.size() == partition.replica_nodes.size();
  };
  TopicMetadata metadata = co_await any.describe();
  while (!std::ranges::all_of(metadata.partitions, complete)) metadata = co_await any.describe();
  for (const auto& partition : metadata.partitions) {
    const Offset known_end = histories_[partition.partition_index].known_end;
    for (const NodeId replica : partition.replica_nodes) {
      Route route(*this, partition.partition_index);
      route.connect({fmt::format("node{}", replica), brokers_[0].port});
      route.fixed = true;
      for (Offset next(0); next < known_end;) {
        const Offset reached = co_await read(&route, any_replica, partition.partition_index, next);
        EXPECT_GT(reached.value, next.value) << "broker " << replica.value << " lacks acknowledged records";
        if (std::exchange(next, reached) == reached) break;
      }
    }
  }
}

testing::AssertionResult Workload::makes_progress(int count) {
  std::vector<int32_t> wanted;
  for (const History& history : histories_) wanted.push_back(history.acknowledged + count);
  const int64_t wanted_commit = committed_ + count;
  const auto reached = [&] {
    return committed_ >= wanted_commit &&
           std::ranges::equal(histories_, wanted, std::greater_equal(), &History::acknowledged);
  };
  if (world_.run_until(reached)) return testing::AssertionSuccess();
  return testing::AssertionFailure() << "the cluster acknowledged too little in a minute";
}

void Workload::finish() {
  clients_.cancel();
  world_.finish(check_commit(), 60s);
  world_.finish(check_replicas(), 120s);
}

}  // namespace skidway::sim
