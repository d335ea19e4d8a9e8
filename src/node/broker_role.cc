#include "node/broker_role.h"

#include <algorithm>
#include <map>

#include "broker/apis.h"

namespace skidway::node {
namespace {

using runtime::Task;

Result<std::vector<log::RecoveredDirectory>> recover(runtime::Disk& disk, const Logger& logger,
                                                     const std::vector<std::string>& paths) {
  std::vector<log::RecoveredDirectory> recovered;
  std::map<TopicPartition, std::string> folders;
  for (const std::string& path : paths) {
    recovered.push_back(SKIDWAY_TRY(log::recover_directory(disk, logger, path)));
    for (const log::RecoveredLog& log : recovered.back().logs) {
      const auto [first, added] = folders.emplace(log.partition, log.folder);
      if (added) continue;
      return fail(Failure::invalid, "{} and {} hold the same partition: move the stale one out of log.dirs",
                  first->second, log.folder);
    }
  }
  return recovered;
}

bool same_offsets(const std::vector<log::LogOffsets>& left, const std::vector<log::LogOffsets>& right) {
  const auto fields = [](const log::LogOffsets& log) {
    return std::tie(log.partition, log.start_offset, log.recovery_point, log.high_watermark);
  };
  return std::ranges::equal(left, right, {}, fields, fields);
}

}  // namespace

BrokerRole::BrokerRole(const Resources& resources, const config::Settings& settings, const Storage& storage,
                       raft::Quorum& quorum, runtime::Callback<Error> on_failure)
    : resources_(resources),
      loop_(resources.control_loop),
      settings_(settings),
      quorum_(quorum),
      on_failure_(std::move(on_failure)),
      budget_(settings.memory_budget_bytes > 0 ? settings.memory_budget_bytes
                                               : static_cast<int64_t>(resources.memory_bytes / 4)),
      controller_(loop_, quorum, settings),
      isr_channel_(loop_, quorum, settings.node_id),
      shared_{settings, storage.cluster_id(), controller_},
      reporter_(loop_, quorum, settings.node_id, directory_ids_, shared_.replica_sets),
      shares_(resources.data_loops.size()) {
  shared_.brokers.resize(shares_.size());
  shared_.replica_sets.resize(shares_.size());
  for (const std::string& path : settings.log_dirs) directory_ids_.push_back(storage.directory_id(path));
}

Task<Result<>> BrokerRole::open() {
  auto work = [&disk = loop_.disk(), logger = loop_.logger("log"), paths = settings_.log_dirs] {
    return recover(disk, logger, paths);
  };
  Result<std::vector<log::RecoveredDirectory>> recovered = co_await runtime::in_pool(loop_, std::move(work));
  if (!recovered) co_return std::unexpected(std::move(recovered.error()));

  std::vector<Setup> setups = share_out(std::move(*recovered));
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
  co_return Result<>();
}

std::vector<BrokerRole::Setup> BrokerRole::share_out(std::vector<log::RecoveredDirectory> recovered) {
  std::vector<Setup> setups;
  for (size_t number = 0; number < shares_.size(); ++number) setups.push_back(setup_for(number));
  previous_epoch_ = recovered.front().previous_broker_epoch;
  for (size_t directory = 0; directory < recovered.size(); ++directory) {
    if (recovered[directory].previous_broker_epoch != previous_epoch_) previous_epoch_ = BrokerEpoch();
    for (log::RecoveredLog& log : recovered[directory].logs) {
      const size_t home = replication::home_of(log.partition.topic, log.partition.partition, setups.size());
      setups[home].directories[directory].logs.push_back(std::move(log));
    }
  }
  return setups;
}

BrokerRole::Setup BrokerRole::setup_for(size_t number) {
  Setup setup{.loop_number = number, .loops = shares_.size()};
  // Half of the files for logs, at two each; the rest is for connections.
  setup.max_open_logs =
      std::max<size_t>(resources_.open_files / 4 / shares_.size() / directory_ids_.size(), 8);
  for (size_t i = 0; i < directory_ids_.size(); ++i)
    setup.directories.push_back({settings_.log_dirs[i], directory_ids_[i]});
  setup.propose = [this, &home = *resources_.data_loops[number]](
                      replication::IsrProposal proposal, runtime::Callback<replication::IsrVerdict> done) {
    loop_.post(
        [this, proposal = std::move(proposal), done = runtime::return_to(home, std::move(done))]() mutable {
          isr_channel_.propose(std::move(proposal), std::move(done));
        });
  };
  setup.on_storage_failure = [this](Error error) {
    loop_.post([this, error = std::move(error)] { on_failure_(error); });
  };
  return setup;
}

void BrokerRole::begin(BrokerEpoch epoch, const std::shared_ptr<const metadata::Image>& image) {
  if (closing_) return;
  epoch_ = epoch;
  controller_.set_broker_epoch(epoch);
  isr_channel_.set_broker_epoch(epoch);
  shared_.kraft_version = quorum_.kraft_version();
  publish(image, {.everything = true});
  tasks_.spawn(keep_checkpoints());
}

void BrokerRole::publish(const std::shared_ptr<const metadata::Image>& image, const metadata::Delta& delta) {
  if (!epoch_.known()) return;
  const auto shared_delta = std::make_shared<const metadata::Delta>(delta);
  for (size_t number = 0; number < shares_.size() && !delta.empty(); ++number) {
    resources_.data_loops[number]->post([&share = shares_[number], image, shared_delta] {
      share.broker->replicas().apply(image, *shared_delta);
    });
  }
  controller_.note_published(image->offset + 1);
  reporter_.on_image(image, delta);
}

void BrokerRole::admit(const std::string& listener, std::unique_ptr<runtime::Socket> socket) {
  shares_[next_share_++ % shares_.size()].sessions->adopt(listener, std::move(socket));
}

void BrokerRole::set_in_contact(bool in_contact) {
  for (size_t number = 0; number < shares_.size(); ++number) {
    resources_.data_loops[number]->post(
        [&share = shares_[number], in_contact] { share.broker->replicas().set_in_contact(in_contact); });
  }
}

// A disk that hangs shows as a sync that does not end, or as a loop that is stuck in a write. The latter is
// counted in checks rather than in time, so that a pause of the whole process is not taken for it.
Task<> BrokerRole::keep_watching_disks(runtime::Callback<bool> report) {
  constexpr Duration interval = 1s;
  const Logger log = loop_.logger("log");
  disk_checks_.resize(shares_.size());
  for (bool working = true; !closing_;) {
    Duration stall{};
    for (size_t number = 0; number < shares_.size(); ++number) {
      DiskCheck& check = disk_checks_[number];
      stall = std::max({stall, check.stall, check.unanswered * interval});
      if (check.unanswered++ == 0) ask_after_disk(number);
    }
    // Once it has hung, it must show more than that it is no longer quite so late.
    const bool worked = std::exchange(working, stall < settings_.log_dir_failure_timeout / (working ? 1 : 2));
    if (worked && !working)
      log.error(
          "The disk has finished no write for {} ms, so this broker gives up its leaderships until it does",
          to_millis(stall));
    if (working && !worked) log.info("The disk finishes writes again");
    report(working);
    co_await runtime::sleep(loop_, interval);
  }
}

void BrokerRole::ask_after_disk(size_t number) {
  auto answer =
      runtime::return_to(loop_, [this, number](Duration stall) { disk_checks_[number] = {0, stall}; });
  resources_.data_loops[number]->post([&share = shares_[number], answer = std::move(answer)]() mutable {
    answer(share.broker->replicas().longest_disk_stall());
  });
}

Task<Result<BrokerRole::Offsets>> BrokerRole::gather_offsets(bool closing) {
  std::vector<runtime::Future<Result<Offsets>>> answers(shares_.size());
  for (size_t number = 0; number < shares_.size(); ++number) {
    resources_.data_loops[number]->post(
        [&share = shares_[number], closing,
         done = runtime::return_to(loop_, answers[number].callback())]() mutable {
          if (!closing) return done(share.broker->replicas().offsets());
          share.sessions.reset();
          share.broker->replicas().close(std::move(done));
        });
  }
  Offsets all(directory_ids_.size());
  for (const auto& answer : answers) {
    Result<Offsets> some = co_await answer;
    if (!some) co_return some;
    for (size_t i = 0; i < all.size(); ++i) std::ranges::move((*some)[i], std::back_inserter(all[i]));
  }
  co_return all;
}

template <class Write>
Task<Result<>> BrokerRole::write_each(Offsets offsets, Write write) {
  auto work = [&disk = loop_.disk(), paths = settings_.log_dirs, offsets = std::move(offsets),
               write]() -> Result<> {
    for (size_t i = 0; i < paths.size(); ++i) SKIDWAY_TRY(write(disk, paths[i], offsets[i]));
    return {};
  };
  co_return co_await runtime::in_pool(loop_, std::move(work));
}

Task<> BrokerRole::keep_checkpoints() {
  Offsets written(directory_ids_.size());
  Result<> outcome;
  if (settings_.log_ack_durability == config::Durability::disk) {
    const auto store = [epoch = epoch_](runtime::Disk& disk, const std::string& path, const auto& /*logs*/) {
      return log::store_broker_epoch(disk, path, epoch);
    };
    outcome = co_await write_each(written, store);
  }
  while (outcome && !closing_) {
    const runtime::Future<> due;
    runtime::Timer timer(loop_);
    timer.start(settings_.replica_high_watermark_checkpoint_interval, due.callback());
    interrupt_wait_ = due.callback();
    co_await due;
    if (closing_) break;
    const Result<Offsets> offsets = co_await gather_offsets(false);
    if (std::ranges::equal(*offsets, written, same_offsets)) continue;
    written = *offsets;
    outcome = co_await write_each(written, log::write_checkpoints);
  }
  if (!outcome) on_failure_(std::move(outcome.error()));
  checkpoints_ended_.callback()();
}

Task<Result<>> BrokerRole::close() {
  closing_ = true;
  if (interrupt_wait_) interrupt_wait_();
  if (epoch_.known()) co_await checkpoints_ended_;
  Result<Offsets> offsets = co_await gather_offsets(true);
  if (!offsets) co_return std::unexpected(std::move(offsets.error()));
  const auto mark = [epoch = epoch_.known() ? epoch_ : previous_epoch_](
                        runtime::Disk& disk, const std::string& path, const auto& logs) {
    return log::write_clean_stop(disk, path, logs, epoch);
  };
  co_return co_await write_each(std::move(*offsets), mark);
}

}  // namespace skidway::node
