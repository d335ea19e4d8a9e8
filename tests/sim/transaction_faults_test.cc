// Transactions of both protocols, with rivals, late requests and compaction, under every fault.

#include "protocol/messages/fetch_request.h"
#include "protocol/messages/offset_fetch_request.h"
#include "sim/accounts.h"
#include "sim/nemesis.h"
#include "sim/seeds.h"
#include "sim/transactor.h"

namespace skidway::sim {
namespace {

using protocol::ErrorCode;
using runtime::Task;
using Fetched = protocol::FetchResponse::PartitionData;

constexpr std::string_view probes[] = {"Compacted payments", "did not commit",
                                       "drops its uncommitted records", "for more than its timeout"};

// Reads one partition as a consumer with isolation.level=read_committed does.
class CommittedReader {
 public:
  CommittedReader(Route route, int32_t partition, TransactionLedger& ledger, TransactionLedger::View& view)
      : route_(std::move(route)), partition_(partition), ledger_(ledger), view_(view) {}

  Task<> follow() {
    protocol::FetchRequest request{.max_wait_ms = 500, .min_bytes = 1, .isolation_level = 1};
    // With a rack, it may read from a follower.
    request.rack_id = "anywhere";
    const auto error_of = [](const protocol::FetchResponse& response) {
      return response.responses.at(0).partitions.at(0).error_code;
    };
    for (int round = 0;; ++round) {
      const int32_t max_bytes = round % 3 == 0 ? 200 : 2000;
      request.topics = {
          {payments_topic,
           ledger_.topic_id,
           {{.partition = partition_, .fetch_offset = next, .partition_max_bytes = max_bytes}}}};
      const protocol::FetchResponse response = co_await route_.insist(request, error_of);
      take(response.responses[0].partitions[0]);
    }
  }

  Offset next{0};
  Offset high_watermark;

 private:
  void take(const Fetched& data) {
    high_watermark = data.high_watermark;
    const auto& listed = data.aborted_transactions.value();
    if (!std::ranges::is_sorted(listed, {}, &protocol::FetchResponse::AbortedTransaction::first_offset))
      ledger_.violations.emplace_back("the list of aborted transactions is not sorted");
    auto upcoming = listed.begin();
    std::set<ProducerId> aborted;
    const Bytes bytes = data.records.gather().value();
    protocol::BatchSplitter batches(bytes.span());
    while (const auto batch = batches.next()) {
      next = batch->end_offset();
      if (batch->end_offset() > data.last_stable_offset)
        ledger_.violations.emplace_back("a batch was read beyond the last stable offset");
      for (; upcoming != listed.end() && upcoming->first_offset <= batch->last_offset(); ++upcoming)
        aborted.insert(upcoming->producer_id);
      protocol::RecordReader records(*batch, batch->body());
      for (protocol::Record record; records.next(record);) {
        if (batch->is_control()) {
          if (protocol::control_type(record) == protocol::ControlType::abort)
            aborted.erase(batch->producer_id());
        } else if (aborted.contains(batch->producer_id())) {
          ++ledger_.reached["an aborted record to pass over"];
        } else {
          const size_t attempt = std::stoul(std::string(as_text(record.value.value())));
          ledger_.witness(attempt);
          view_[{partition_, std::string(as_text(record.key.value()))}].push_back(attempt);
        }
      }
    }
  }

  Route route_;
  int32_t partition_;
  TransactionLedger& ledger_;
  TransactionLedger::View& view_;
};

// One reader for each partition: at its leader, or at one broker.
struct Readers {
  Readers(runtime::Loop& loop, const std::vector<Endpoint>& brokers, TransactionLedger& ledger,
          NodeId broker = {}) {
    for (int32_t partition = 0; partition < transaction_partitions; ++partition) {
      Route route(loop, brokers, partition);
      if (broker.known()) route.fix_on(broker);
      running.spawn(each.emplace_back(std::move(route), partition, ledger, view).follow());
    }
  }

  TransactionLedger::View view;
  std::deque<CommittedReader> each;
  runtime::TaskScope running;
};

// Keeps `offsets` up to date, with what it is told whenever they are all stable.
Task<> follow_offsets(runtime::Loop* loop, Route route, TransactionLedger* ledger,
                      std::vector<Offset>* offsets) {
  protocol::OffsetFetchRequest request{.require_stable = true};
  request.groups = {{.group_id = ledger_group, .topics = {{{payments_topic, ledger->topic_id, {0, 1, 2}}}}}};
  const auto error_of = [](const auto& response) { return response.groups.at(0).error_code; };
  while (true) {
    const protocol::OffsetFetchResponse response = co_await route.insist(request, error_of);
    offsets->clear();
    for (const auto& partition : response.groups[0].topics.at(0).partitions) {
      if (partition.committed_offset.known()) ledger->witness(partition.committed_offset.value);
      if (partition.error_code == ErrorCode::unstable_offset_commit) ++ledger->reached["an unstable offset"];
      if (partition.error_code == ErrorCode::none) offsets->push_back(partition.committed_offset);
    }
    co_await runtime::sleep(*loop, 300ms);
  }
}

Task<Route::TopicMetadata> create_topic(Route route, bool compacted) {
  protocol::CreateTopicsRequest request{.timeout_ms = 1000};
  request.topics = {{payments_topic, transaction_partitions, 3}};
  request.topics[0].configs = {{"internal.segment.bytes", "3000"},
                               {"cleanup.policy", compacted ? "compact" : "delete"},
                               {"delete.retention.ms", "100"},
                               {"min.cleanable.dirty.ratio", "0.05"}};
  co_await route.create(request);
  co_return co_await route.describe();
}

Layout layout_for_transactions(World& world) {
  runtime::Random& random = world.random();
  Layout layout = Layout::any(world);
  layout.settings = {{"offsets.topic.num.partitions", "1"},
                     {"transaction.state.log.num.partitions", random.one_in(2) ? "1" : "3"},
                     {"offsets.commit.timeout.ms", "2000"},
                     {"replica.lag.time.max.ms", random.one_in(2) ? "1500" : "30000"},
                     {"log.dir.failure.timeout.ms", "3000"},
                     {"leader.imbalance.check.interval.seconds", "3"}};
  for (const auto& [key, value] : Accounts::node_settings()) layout.settings[key] = value;
  layout.two_directories = random.one_in(4);
  return layout;
}

bool all_commit(World& world, const TransactionLedger& ledger) {
  std::map<int32_t, size_t> before = ledger.commits_by_owner;
  const auto advanced = [&](const auto& owner) { return owner.second > before[owner.first]; };
  return world.run_until(
      [&] { return std::ranges::count_if(ledger.commits_by_owner, advanced) == transaction_partitions; },
      120s);
}

void run_transactions_under_faults(World& world, TransactionLedger& ledger) {
  runtime::Random& random = world.random();
  Cluster cluster(world, layout_for_transactions(world));
  const std::vector<Endpoint> brokers = cluster.broker_endpoints();
  runtime::Loop& loop = world.add_machine("tellers").add_loop();
  const bool compacted = random.one_in(2);
  const Route::TopicMetadata topic = world.finish(create_topic(Route(loop, brokers), compacted));
  ledger.topic_id = topic.topic_id;

  Readers tail(loop, brokers, ledger);
  std::vector<Offset> offsets;
  runtime::TaskScope watching;
  watching.spawn(follow_offsets(&loop, Route(loop, brokers), &ledger, &offsets));
  std::deque<Transactor> transactors;
  runtime::TaskScope transacting;
  for (int32_t owner = 0; owner < transaction_partitions; ++owner)
    transacting.spawn(transactors.emplace_back(loop, brokers, ledger, owner).run(500ms));
  transacting.spawn(transactors.emplace_back(loop, brokers, ledger, 0).run(10s));
  ASSERT_TRUE(all_commit(world, ledger));

  Nemesis(world, cluster, true).rage(6s);
  cluster.keep_running();
  ASSERT_TRUE(all_commit(world, ledger)) << "some producer commits nothing after the faults";
  transacting.cancel();
  transactors.clear();

  // Nothing more is written after this, so a reader that has got to the end has seen all.
  world.run_for(transaction_timeout + 5s);
  const auto at_end = [](const CommittedReader& reader) { return reader.next == reader.high_watermark; };
  ASSERT_TRUE(world.run_until([&] { return std::ranges::all_of(tail.each, at_end); }, 60s))
      << "a last stable offset is stuck";
  const std::set<size_t> committed = ledger.audit(tail.view, compacted);
  ASSERT_EQ(offsets.size(), transaction_partitions) << "an offset stays unstable";
  for (int32_t owner = 0; owner < transaction_partitions; ++owner)
    ledger.audit_offset(owner, offsets[owner], committed);

  for (const NodeId replica : topic.partitions.at(0).replica_nodes) {
    const Readers copy(loop, brokers, ledger, replica);
    const auto as_far = [&] {
      return std::ranges::equal(copy.each, tail.each, {}, &CommittedReader::next, &CommittedReader::next);
    };
    ASSERT_TRUE(world.run_until(as_far, 60s)) << "a last stable offset is stuck on broker " << replica.value;
    EXPECT_EQ(ledger.audit(copy.view, compacted), committed) << "on broker " << replica.value;
  }
}

TEST(Transactions, AreWholeOrInvisibleUnderFaults) {
  std::map<std::string, std::ptrdiff_t> reached{{"a commit that was not acknowledged", 0},
                                                {"a fenced producer", 0},
                                                {"an aborted record to pass over", 0},
                                                {"an unstable offset", 0},
                                                {"records that race with their marker", 0}};
  int seeds = 0;
  for_each_seed(60, [&](World& world) {
    TransactionLedger ledger;
    run_transactions_under_faults(world, ledger);
    EXPECT_EQ(ledger.violations, std::vector<std::string>());
    ++seeds;
    for (const auto& [probe, count] : ledger.reached) reached[probe] += count;
    for (const std::string_view probe : probes) reached[std::string(probe)] += world.times_logged(probe);
  });
  for (const auto& [probe, count] : reached)
    EXPECT_TRUE(count > 0 || seeds < 30) << "no seed reached: " << probe;
}

}  // namespace
}  // namespace skidway::sim
