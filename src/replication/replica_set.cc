#include "replication/replica_set.h"

#include <algorithm>

#include "log/directory.h"
#include "protocol/record_batch.h"
#include "replication/fetcher.h"
#include "replication/log_options.h"

namespace skidway::replication {

size_t home_of(std::string_view topic, int32_t partition, size_t loops) {
  if (loops == 1) return 0;
  return (size_t{protocol::crc32c(as_bytes(topic))} + static_cast<uint32_t>(partition)) % loops;
}

ReplicaSet::ReplicaSet(runtime::Loop& loop, const config::Settings& settings, Setup setup)
    : loop_(loop),
      settings_(settings),
      setup_(std::move(setup)),
      image_(std::make_shared<metadata::Image>()),
      logs_per_directory_(setup_.directories.size()),
      lag_timer_(loop) {
  const log::DirectoryOptions options{.max_open_logs = setup_.max_open_logs};
  for (LogDirectory& directory : setup_.directories) {
    directories_.push_back(std::make_unique<log::Directory>(loop, directory.path,
                                                            static_cast<int>(setup_.loop_number), options));
    directories_.back()->set_failure_listener(
        [this](Error error) { setup_.on_storage_failure(std::move(error)); });
    for (log::RecoveredLog& recovered : std::exchange(directory.logs, {}))
      adopt(std::move(recovered), directories_.size() - 1);
  }
}

ReplicaSet::~ReplicaSet() = default;

void ReplicaSet::adopt(log::RecoveredLog recovered, size_t directory) {
  const Offset high_watermark = recovered.high_watermark;
  const log::LogOptions options = log_options(config::TopicSettings::resolve(), settings_);
  add(directories_[directory]->adopt(std::move(recovered), options), directory, high_watermark);
}

void ReplicaSet::add(log::Log& log, size_t directory, Offset high_watermark) {
  PartitionHost& host = *this;
  auto partition = std::make_shared<Partition>(loop_, host, settings_.node_id, log, high_watermark);
  const auto& [topic, index] = log.partition();
  const bool added =
      topics_[topic].replicas.try_emplace(index, Replica{std::move(partition), directory}).second;
  SKIDWAY_CHECK(added, "a partition has one log");
  ++logs_per_directory_[directory];
}

void ReplicaSet::apply(std::shared_ptr<const metadata::Image> image, const metadata::Delta& delta) {
  const bool first = !std::exchange(image_, std::move(image))->offset.known();
  if (closed_) return;
  for (const auto& [name, id] : delta.removed_topics) {
    remove_unassigned(name);
    for (auto& watcher : removal_watchers_) watcher(name, id);
  }
  if (first || delta.everything || delta.broker_configs) {
    apply_everything();
  } else {
    for (const std::string& name : delta.topic_configs) {
      if (const auto topic = topics_.find(name); topic != topics_.end()) configure(name, topic->second);
    }
    for (const auto& [id, partitions] : delta.partitions) {
      for (const int32_t index : partitions) apply_partition(*image_->topic(id), index);
    }
  }
  update_fetchers();
}

void ReplicaSet::apply_everything() {
  std::vector<std::string> names;
  for (const auto& [name, topic] : topics_) names.push_back(name);
  for (const std::string& name : names) remove_unassigned(name);
  for (auto& [name, topic] : topics_) configure(name, topic);
  for (const auto& [name, topic] : image_->topics) {
    for (const auto& [index, partition] : topic.partitions) apply_partition(topic, index);
  }
}

void ReplicaSet::apply_partition(const metadata::Topic& topic, int32_t index) {
  if (home_of(topic.name, index, setup_.loops) != setup_.loop_number) return;
  const metadata::Partition& assignment = *topic.partition(index);
  const bool here = find(topic.name, index) != nullptr;
  if (!assignment.has_replica(settings_.node_id)) {
    if (here) remove_unassigned(topic.name);
    return;
  }
  if (!here) {
    LocalTopic& local = topics_[topic.name];
    if (!local.settings) local.settings = settings_of(topic.name);
    const size_t directory = choose_directory(assignment);
    add(directories_[directory]->create({topic.name, index}, topic.id,
                                        log_options(*local.settings, settings_)),
        directory, Offset(0));
    find(topic.name, index)->configure(local.settings);
  }
  assign(find(topic.name, index)->shared_from_this(), assignment);
}

size_t ReplicaSet::choose_directory(const metadata::Partition& partition) const {
  const auto named =
      std::ranges::find(setup_.directories, partition.directory_on(settings_.node_id), &LogDirectory::id);
  if (named != setup_.directories.end()) return named - setup_.directories.begin();
  return std::ranges::min_element(logs_per_directory_) - logs_per_directory_.begin();
}

std::shared_ptr<const config::TopicSettings> ReplicaSet::settings_of(const std::string& name) const {
  const config::BrokerLayers layers{image_->broker_configs(settings_.node_id), image_->cluster_configs(),
                                    settings_.given};
  return std::make_shared<config::TopicSettings>(
      config::TopicSettings::resolve(image_->topic_configs(name), layers));
}

void ReplicaSet::configure(const std::string& name, LocalTopic& topic) {
  topic.settings = settings_of(name);
  for (const auto& [index, replica] : topic.replicas) {
    replica.partition->log().set_options(log_options(*topic.settings, settings_));
    replica.partition->configure(topic.settings);
  }
}

void ReplicaSet::assign(const std::shared_ptr<Partition>& partition, const Assignment& assignment) {
  const Assignment& before = partition->assignment();
  if (!partition->is_news(assignment)) return;
  if (assignment.leader_epoch == before.leader_epoch && assignment.leader == before.leader)
    return partition->assign(assignment);
  const bool led = partition->is_leader();
  if (const auto fetcher = fetchers_.find(before.leader); fetcher != fetchers_.end())
    fetcher->second->remove(*partition);
  partition->assign(assignment);
  if (assignment.leader.known() && !partition->is_leader()) {
    std::unique_ptr<Fetcher>& fetcher = fetchers_[assignment.leader];
    if (!fetcher) fetcher = std::make_unique<Fetcher>(loop_, settings_, assignment.leader);
    fetcher->add(partition);
  }
  if (led || partition->is_leader()) announce(partition);
}

// Deletes the topic's logs that the image does not have here, under the same topic id.
void ReplicaSet::remove_unassigned(const std::string& name) {
  const auto local = topics_.find(name);
  if (local == topics_.end()) return;
  const metadata::Topic* topic = image_->topic(name);
  const size_t removed = std::erase_if(local->second.replicas, [&](const auto& entry) {
    const auto& [partition, directory] = entry.second;
    const metadata::Partition* assignment =
        topic != nullptr && topic->id == partition->topic_id() ? topic->partition(entry.first) : nullptr;
    if (assignment != nullptr && assignment->has_replica(settings_.node_id)) return false;
    log::Log& log = partition->log();
    retire(partition);
    directories_[directory]->remove(log);
    --logs_per_directory_[directory];
    return true;
  });
  if (removed > 0)
    loop_.logger("replication")
        .info("Deleting {} logs of {}, which are no longer assigned here", removed, name);
  if (local->second.replicas.empty()) topics_.erase(local);
}

void ReplicaSet::retire(const std::shared_ptr<Partition>& partition) {
  const bool led = partition->is_leader();
  if (const auto fetcher = fetchers_.find(partition->assignment().leader); fetcher != fetchers_.end()) {
    fetcher->second->remove(*partition);
  }
  partition->stop();
  if (led) announce(partition);
}

void ReplicaSet::announce(const std::shared_ptr<Partition>& partition) {
  const auto [first, last] = leadership_watchers_.equal_range(partition->name().topic);
  for (auto watcher = first; watcher != last; ++watcher) watcher->second(partition);
}

void ReplicaSet::update_fetchers() {
  std::erase_if(fetchers_, [](const auto& fetcher) { return fetcher.second->empty(); });
  for (const auto& [leader, fetcher] : fetchers_) {
    const metadata::Broker* broker = image_->broker(leader);
    const metadata::Listener* listener =
        broker ? broker->listener(settings_.inter_broker_listener_name) : nullptr;
    fetcher->set_endpoint(listener ? std::optional(listener->endpoint) : std::nullopt,
                          registered_epoch(settings_.node_id));
  }
}

Partition* ReplicaSet::find(std::string_view topic, int32_t partition) const {
  const auto local = topics_.find(topic);
  if (local == topics_.end()) return nullptr;
  const auto replica = local->second.replicas.find(partition);
  return replica == local->second.replicas.end() ? nullptr : replica->second.partition.get();
}

ErrorCode ReplicaSet::absence(std::string_view topic, int32_t partition) const {
  return image_->partition(topic, partition) ? ErrorCode::not_leader_or_follower
                                             : ErrorCode::unknown_topic_or_partition;
}

void ReplicaSet::watch_leadership(std::string topic,
                                  runtime::Callback<const std::shared_ptr<Partition>&> changed) {
  leadership_watchers_.emplace(std::move(topic), std::move(changed));
}

void ReplicaSet::watch_topic_removal(runtime::Callback<const std::string&, Uuid> removed) {
  removal_watchers_.push_back(std::move(removed));
}

BrokerEpoch ReplicaSet::eligible_epoch(NodeId broker) const {
  return image_->is_active(broker) ? registered_epoch(broker) : BrokerEpoch();
}

BrokerEpoch ReplicaSet::registered_epoch(NodeId broker) const {
  const metadata::Broker* registered = image_->broker(broker);
  return registered ? registered->epoch : BrokerEpoch();
}

void ReplicaSet::propose(IsrProposal proposal, runtime::Callback<IsrVerdict> done) {
  setup_.propose(std::move(proposal), std::move(done));
}

void ReplicaSet::watch_lag(std::shared_ptr<Partition> partition) {
  lagging_.push_back(std::move(partition));
  if (lag_timer_.pending()) return;
  lag_timer_.start(std::min<Duration>(settings_.replica_lag_time_max / 2, 500ms), [this] { check_lag(); });
}

void ReplicaSet::check_lag() {
  for (std::shared_ptr<Partition>& partition : std::exchange(lagging_, {})) {
    if (partition->check_lag(settings_.replica_lag_time_max)) watch_lag(std::move(partition));
  }
}

Duration ReplicaSet::longest_disk_stall() {
  Duration longest{};
  std::erase_if(writing_, [&](const std::shared_ptr<Partition>& partition) {
    const std::optional<Duration> stall = partition->check_disk();
    longest = std::max(longest, stall.value_or(0s));
    return !stall;
  });
  return longest;
}

std::optional<Instant> ReplicaSet::followers_needed_since() const {
  if (in_contact_) return std::nullopt;
  return loop_.now() - settings_.broker_session_timeout - settings_.replica_fetch_wait_max;
}

ReplicaSet::Offsets ReplicaSet::offsets() const {
  Offsets offsets(directories_.size());
  for (const auto& [name, topic] : topics_) {
    for (const auto& [index, replica] : topic.replicas) {
      const log::Log& log = *directories_[replica.directory]->find(replica.partition->name());
      offsets[replica.directory].push_back(log::LogOffsets::of(log, replica.partition->high_watermark()));
    }
  }
  return offsets;
}

void ReplicaSet::close(runtime::Callback<Result<Offsets>> done) {
  closed_ = true;
  for (const auto& [name, topic] : topics_) {
    for (const auto& [index, replica] : topic.replicas) retire(replica.partition);
  }
  fetchers_.clear();
  close_directories(0, std::move(done));
}

void ReplicaSet::close_directories(size_t from, runtime::Callback<Result<Offsets>> done) {
  if (from == directories_.size()) return done(offsets());
  directories_[from]->close([this, from, done = std::move(done)](Result<> closed) mutable {
    if (!closed) return done(std::unexpected(std::move(closed.error())));
    close_directories(from + 1, std::move(done));
  });
}

}  // namespace skidway::replication
