#include "replication/replica_set.h"

#include <algorithm>

#include "log/directory.h"
#include "protocol/record_batch.h"
#include "replication/fetcher.h"
#include "replication/log_options.h"
#include "replication/mover.h"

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
      shares_(setup_.directories.size()),
      lag_timer_(loop),
      mover_(std::make_unique<Mover>(*this)) {
  for (LogDirectory& directory : setup_.directories) {
    const size_t number = directories_.size();
    log::DirectoryOptions options{.max_open_logs = setup_.max_open_logs};
    // A journal's files never shrink, so on a small disk they have to be small.
    if (directory.room) {
      const uint64_t share = directory.room->space().total_bytes / 64 / setup_.loops;
      options.journal_file_bytes = std::min(options.journal_file_bytes, share);
      shares_[number].room = std::make_unique<log::RoomMeter>(loop, directory.room, setup_.loops);
    }
    directories_.push_back(std::make_unique<log::Directory>(loop, directory.path,
                                                            static_cast<int>(setup_.loop_number), options));
    directories_.back()->set_failure_listener([this, number](Error error) {
      take_offline(number, error);
      setup_.on_storage_failure(number, std::move(error));
    });
    some_unread_ |= directory.failure.has_value();
    for (log::RecoveredLog& recovered : std::exchange(directory.logs, {})) {
      if (find(recovered.partition.topic, recovered.partition.partition) == nullptr) {
        adopt(std::move(recovered), number);
      } else {
        rivals_.emplace_back(std::move(recovered), number);
      }
    }
  }
  note_futures();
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
  partition->set_room(shares_[directory].room.get());
  const auto& [topic, index] = log.partition();
  const bool added =
      topics_[topic].replicas.try_emplace(index, Replica{std::move(partition), directory}).second;
  SKIDWAY_CHECK(added, "a partition has one log");
  ++shares_[directory].logs;
}

// A topic was deleted and made again while a directory was offline.
void ReplicaSet::settle_rivals() {
  for (auto& [recovered, directory] : std::exchange(rivals_, {})) {
    const auto [name, index] = recovered.partition;
    const metadata::Topic* topic = image_->topic(name);
    if (topic == nullptr || topic->id != recovered.topic_id) {
      directories_[directory]->remove(directories_[directory]->adopt(std::move(recovered), {}));
      continue;
    }
    remove_unassigned(name);
    if (setup_.directories[directory].failure) {
      topics_[name].offline[index] = {topic->id, setup_.directories[directory].id};
    } else {
      adopt(std::move(recovered), directory);
    }
  }
}

void ReplicaSet::apply(std::shared_ptr<const metadata::Image> image, const metadata::Delta& delta) {
  image_ = std::move(image);
  if (stopped_) return;
  settle_rivals();
  for (const auto& [name, id] : delta.removed_topics) {
    remove_unassigned(name);
    for (auto& watcher : removal_watchers_) watcher(name, id);
  }
  if (!started_ || delta.everything || delta.broker_configs) {
    const config::Properties& own = image_->broker_configs(settings_.node_id);
    changed_settings_ = settings_.with_dynamic(own, image_->cluster_configs());
    apply_everything();
  } else {
    for (const std::string& name : delta.topic_configs) {
      if (const auto topic = topics_.find(name); topic != topics_.end()) configure(name, topic->second);
    }
    for (const auto& [id, partitions] : delta.partitions) {
      for (const int32_t index : partitions) apply_partition(*image_->topic(id), index);
    }
  }
  if (!std::exchange(started_, true)) resume_moves();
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
  if (mover_->is_switching({topic.name, index})) return;
  const bool here = find(topic.name, index) != nullptr;
  const bool offline = !here && is_offline(topic.name, index);
  if (!assignment.has_replica(settings_.node_id)) {
    if (here || offline) remove_unassigned(topic.name);
    return;
  }
  if (offline) return;
  if (!here) {
    LocalTopic& local = topics_[topic.name];
    if (!local.settings) local.settings = settings_of(topic.name);
    if (const std::optional<Uuid> home = offline_home(assignment)) {
      local.offline[index] = {topic.id, *home};
      return;
    }
    const size_t directory = choose_directory({topic.name, index}, assignment);
    add(directories_[directory]->create({topic.name, index}, topic.id,
                                        log_options(*local.settings, settings_)),
        directory, Offset(0));
    find(topic.name, index)->configure(local.settings);
  }
  assign(find(topic.name, index)->shared_from_this(), assignment);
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
    Replica& replica = topics_.at(partition->name().topic).replicas.at(partition->name().partition);
    if (std::exchange(replica.followed_epoch, assignment.leader_epoch) != assignment.leader_epoch)
      partition->discard_if_outdated();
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
  const auto assigned = [&](Uuid topic_id, int32_t index) {
    const metadata::Partition* assignment =
        topic != nullptr && topic->id == topic_id ? topic->partition(index) : nullptr;
    return assignment != nullptr && assignment->has_replica(settings_.node_id);
  };
  std::erase_if(local->second.offline,
                [&](const auto& entry) { return !assigned(entry.second.topic_id, entry.first); });
  const size_t removed = std::erase_if(local->second.replicas, [&](const auto& entry) {
    const auto& [partition, directory, followed_epoch] = entry.second;
    if (assigned(partition->topic_id(), entry.first)) return false;
    log::Log& log = partition->log();
    retire(partition);
    directories_[directory]->remove(log);
    --shares_[directory].logs;
    return true;
  });
  if (removed > 0)
    loop_.logger("replication")
        .info("Deleting {} logs of {}, which are no longer assigned here", removed, name);
  if (local->second.replicas.empty() && local->second.offline.empty()) topics_.erase(local);
}

void ReplicaSet::retire(const std::shared_ptr<Partition>& partition) {
  mover_->cancel(partition->name());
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

bool ReplicaSet::is_offline(std::string_view topic, int32_t partition) const {
  const auto local = topics_.find(topic);
  return local != topics_.end() && local->second.offline.contains(partition);
}

ErrorCode ReplicaSet::absence(std::string_view topic, int32_t partition) const {
  if (is_offline(topic, partition)) return ErrorCode::kafka_storage_error;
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

Allowance ReplicaSet::allowance(const Partition& partition, NodeId follower) const {
  const config::Settings& settings = current_settings();
  Throttles& throttles = *setup_.throttles;
  const bool leads = follower != settings.node_id;
  // A Kafka follower knows nothing of the balancer, so its leader keeps the rate for it.
  if (partition.assignment().paced &&
      std::ranges::count(partition.assignment().adding_replicas, follower) > 0 &&
      (!leads || is_kafka(follower)))
    return {throttles.balancer, settings.balancer_rate};
  const config::ReplicaList& throttled = leads ? partition.settings().leader_throttled_replicas
                                               : partition.settings().follower_throttled_replicas;
  if (!throttled.contains(partition.name().partition, settings.node_id)) return {};
  return leads ? Allowance(throttles.leader, settings.leader_replication_throttled_rate)
               : Allowance(throttles.follower, settings.follower_replication_throttled_rate);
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

std::optional<Instant> ReplicaSet::followers_needed_since() const {
  if (in_contact_) return std::nullopt;
  return loop_.now() - settings_.broker_session_timeout - settings_.replica_fetch_wait_max;
}

void ReplicaSet::stop() {
  stopped_ = true;
  mover_->stop();
  for (const auto& [name, topic] : topics_) {
    for (const auto& [index, replica] : topic.replicas) retire(replica.partition);
  }
  fetchers_.clear();
}

}  // namespace skidway::replication
