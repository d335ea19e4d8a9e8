#include "node/broker_role.h"

#include <algorithm>

#include "broker/apis.h"
#include "node/directory_recovery.h"

namespace skidway::node {

using runtime::Task;

BrokerRole::BrokerRole(const Resources& resources, const config::Settings& settings, const Storage& storage,
                       Rooms& rooms, raft::Quorum& quorum, runtime::Callback<Error> on_failure)
    : resources_(resources),
      loop_(resources.control_loop),
      settings_(settings),
      storage_(storage),
      rooms_(rooms),
      quorum_(quorum),
      budget_(settings.memory_budget_bytes > 0 ? settings.memory_budget_bytes
                                               : static_cast<int64_t>(resources.memory_bytes / 4)),
      controller_(loop_, quorum, settings),
      isr_channel_(loop_, quorum, settings.node_id),
      shared_{settings, storage.cluster_id(), controller_},
      reporter_(loop_, quorum, settings.node_id, shared_.replica_sets),
      size_reporter_(loop_, quorum, settings.node_id, shared_.replica_sets),
      shares_(resources.data_loops.size()),
      directories_(loop_, settings, quorum, shared_.replica_sets, reporter_, std::move(on_failure)) {
  shared_.brokers.resize(shares_.size());
  shared_.replica_sets.resize(shares_.size());
}

Task<Result<>> BrokerRole::open() {
  Result<OpenedDirectories> opened = co_await open_directories(loop_, settings_, storage_, rooms_);
  if (!opened) co_return std::unexpected(std::move(opened.error()));
  previous_epoch_ = opened->previous_epoch;
  std::vector<size_t> online;
  for (size_t number = 0; number < opened->directories.size(); ++number) {
    const replication::LogDirectory& directory = opened->directories[number];
    directories_.add(directory);
    if (directory.failure) continue;
    online.push_back(number);
    online_directories_.push_back(directory.id);
  }
  if (opened->directories.size() == 1) reporter_.set_sole_directory(online_directories_.front());

  std::vector<Setup> setups = share_out(std::move(opened->directories));
  const rpc::Sessions::Limits limits{static_cast<size_t>(settings_.socket_request_max_bytes),
                                     settings_.connections_max_idle, &budget_};
  std::vector<runtime::Future<>> ready(shares_.size());
  for (size_t number = 0; number < shares_.size(); ++number) {
    runtime::Loop& loop = *resources_.data_loops[number];
    loop.post([this, &loop, &share = shares_[number], limits, setup = std::move(setups[number]),
               done = runtime::return_to(loop_, ready[number].callback())]() mutable {
      share.broker = std::make_unique<broker::Broker>(loop, shared_, std::move(setup));
      share.sessions = std::make_unique<rpc::Sessions>(
          loop, limits,
          [&broker = *share.broker](rpc::Request request) { broker::dispatch(broker, std::move(request)); });
      done();
    });
  }
  for (const runtime::Future<>& one : ready) co_await one;
  for (const size_t number : online) {
    rooms_.tend(settings_.log_dirs[number],
                [this, number](const Error& error) { directories_.take_offline(number, error); });
  }
  co_return Result<>();
}

std::vector<BrokerRole::Setup> BrokerRole::share_out(std::vector<replication::LogDirectory> directories) {
  std::vector<Setup> setups;
  for (size_t number = 0; number < shares_.size(); ++number) setups.push_back(setup_for(number));
  const auto share_of = [&](const TopicPartition& partition) -> replication::LogDirectory& {
    return setups[replication::home_of(partition.topic, partition.partition, setups.size())]
        .directories.back();
  };
  for (replication::LogDirectory& all : directories) {
    for (Setup& setup : setups) {
      setup.directories.push_back({.path = all.path,
                                   .id = all.id,
                                   .absolute_path = all.absolute_path,
                                   .room = all.room,
                                   .failure = all.failure});
    }
    for (log::RecoveredLog& log : all.logs) share_of(log.partition).logs.push_back(std::move(log));
    for (log::FutureFolder& future : all.futures)
      share_of(future.partition).futures.push_back(std::move(future));
  }
  return setups;
}

BrokerRole::Setup BrokerRole::setup_for(size_t number) {
  Setup setup{.loop_number = number, .loops = shares_.size()};
  // Three quarters of the files at the most, at three for each log; the rest is for connections.
  setup.max_open_logs =
      std::max<size_t>(resources_.open_files / 4 / shares_.size() / online_directories_.size(), 8);
  setup.max_producers =
      static_cast<size_t>(budget_.limit()) / 4 / shares_.size() / log::ProducerState::bytes_per_producer;
  setup.propose = [this, &home = *resources_.data_loops[number]](
                      replication::IsrProposal proposal, runtime::Callback<replication::IsrVerdict> done) {
    loop_.post(
        [this, proposal = std::move(proposal), done = runtime::return_to(home, std::move(done))]() mutable {
          isr_channel_.propose(std::move(proposal), std::move(done));
        });
  };
  setup.on_storage_failure = [this](size_t directory, Error error) {
    loop_.post([this, directory, error = std::move(error)] { directories_.take_offline(directory, error); });
  };
  setup.on_placement_changed = [this] { loop_.post([this] { reporter_.look_again(); }); };
  setup.throttles = throttles_;
  return setup;
}

void BrokerRole::begin(BrokerEpoch epoch, const std::shared_ptr<const metadata::Image>& image,
                       DirectoryKeeper::Events events) {
  if (closing_) return;
  epoch_ = epoch;
  controller_.set_broker_epoch(epoch);
  isr_channel_.set_broker_epoch(epoch);
  publish(image, {.everything = true});
  directories_.begin(epoch, std::move(events));
}

void BrokerRole::publish(const std::shared_ptr<const metadata::Image>& image, const metadata::Delta& delta) {
  if (!epoch_.known()) return;
  shared_.kraft_version = quorum_.kraft_version();
  const auto shared_delta = std::make_shared<const metadata::Delta>(delta);
  for (size_t number = 0; number < shares_.size() && !delta.empty(); ++number) {
    resources_.data_loops[number]->post([&share = shares_[number], image, shared_delta] {
      share.broker->replicas().apply(image, *shared_delta);
    });
  }
  controller_.note_published(image->offset + 1);
  reporter_.on_image(image, delta);
  directories_.on_image(image);
}

void BrokerRole::admit(const std::string& listener, std::unique_ptr<runtime::Socket> socket,
                       std::shared_ptr<const rpc::Gate> gate) {
  shares_[next_share_++ % shares_.size()].sessions->adopt(listener, std::move(socket), std::move(gate));
}

void BrokerRole::report_sizes() {
  if (epoch_.known() && !closing_) size_reporter_.report(epoch_);
}

void BrokerRole::set_in_contact(bool in_contact) {
  for (size_t number = 0; number < shares_.size(); ++number) {
    resources_.data_loops[number]->post(
        [&share = shares_[number], in_contact] { share.broker->replicas().set_in_contact(in_contact); });
  }
}

Task<Result<>> BrokerRole::close() {
  closing_ = true;
  for (size_t number = 0; number < shares_.size(); ++number) {
    resources_.data_loops[number]->post([&share = shares_[number]] {
      share.sessions.reset();
      share.broker->replicas().stop();
    });
  }
  co_return co_await directories_.close(epoch_.known() ? epoch_ : previous_epoch_);
}

}  // namespace skidway::node
