// The replicas that live on one loop. It follows the cluster's metadata: it creates and removes their logs,
// gives them their roles, and runs a fetcher for each leader that they follow.
#pragma once

#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "config/settings.h"
#include "log/checkpoints.h"
#include "log/future.h"
#include "log/recovery.h"
#include "log/room.h"
#include "metadata/image.h"
#include "replication/partition.h"
#include "replication/throttle.h"

namespace skidway::replication {

class Fetcher;
class Mover;

// Which of `loops` loops a partition lives on. A topic's partitions go round them.
size_t home_of(std::string_view topic, int32_t partition, size_t loops);

struct LogDirectory {
  std::string path;
  Uuid id;  // Zero if it could not be read.
  std::string absolute_path;
  std::shared_ptr<log::Room> room;  // Without one, there is always room.
  std::optional<Error> failure;     // It is offline.
  // This loop's share of what was found there.
  std::vector<log::RecoveredLog> logs;
  // Moves to here that were interrupted. One whose original was not found may be in a directory that is
  // offline.
  std::vector<log::FutureFolder> futures;
};

// A replica whose directory the metadata does not have right.
struct Misplaced {
  Uuid topic_id;
  int32_t index = 0;
  const metadata::Partition* assignment = nullptr;  // In the present image.
  Uuid directory;
  bool offline = false;
};

struct LogSummary {
  size_t directory = 0;
  TopicPartition partition;
  uint64_t size_bytes = 0;
  int64_t offset_lag = 0;
  bool future = false;
};

class ReplicaSet final : PartitionHost {
 public:
  struct Setup {
    size_t loop_number = 0;
    size_t loops = 1;
    size_t max_open_logs = 512;
    // That its logs remember, in all.
    size_t max_producers = SIZE_MAX;
    std::vector<LogDirectory> directories;
    // All are called on this loop, and so is the callback of `propose`.
    runtime::Callback<IsrProposal, runtime::Callback<IsrVerdict>> propose;
    runtime::Callback<size_t, Error> on_storage_failure;
    // `misplaced` may have changed.
    runtime::Job on_placement_changed;
    std::shared_ptr<Throttles> throttles = std::make_shared<Throttles>();
  };

  // `settings` outlives it.
  ReplicaSet(runtime::Loop& loop, const config::Settings& settings, Setup setup);
  ~ReplicaSet() override;

  runtime::Loop& loop() const { return loop_; }
  // An empty image until the first `apply`.
  const metadata::Image& image() const { return *image_; }

  // With what the image changes of them.
  const config::Settings& current_settings() const {
    return changed_settings_ ? *changed_settings_ : settings_;
  }

  // The first image must hold this incarnation's registration: logs that it does not assign here are deleted.
  void apply(std::shared_ptr<const metadata::Image> image, const metadata::Delta& delta);

  // Null unless it is here. The pointer is good until the next `apply`; `shared_from_this` keeps it longer.
  Partition* find(std::string_view topic, int32_t partition) const;
  // With the id of its directory.
  template <class Visit>
  void for_each(Visit visit) const {
    for (const auto& [name, topic] : topics_) {
      for (const auto& [index, replica] : topic.replicas) {
        if (!replica.partition->stopped())
          visit(*replica.partition, setup_.directories[replica.directory].id);
      }
    }
  }
  // Why `find` gave nothing, for a client.
  ErrorCode absence(std::string_view topic, int32_t partition) const;

  // Before the first `apply`. `changed` is called whenever this broker has begun to lead a partition of
  // `topic` in a new epoch, or has ceased to lead it; `Partition::is_leader` tells which.
  void watch_leadership(std::string topic, runtime::Callback<const std::shared_ptr<Partition>&> changed);
  // `removed` gets the name and id of each deleted topic, on every loop.
  void watch_topic_removal(runtime::Callback<const std::string&, Uuid> removed);

  // `suspected` gets each segment that may be damaged.
  void watch_damage(runtime::Callback<std::shared_ptr<Partition>, Offset> suspected) {
    damage_watcher_ = std::move(suspected);
  }

  // Whether the controller has lately answered this broker.
  void set_in_contact(bool in_contact) { in_contact_ = in_contact; }

  // Directories go by their place in this list.
  const std::vector<LogDirectory>& directories() const { return setup_.directories; }
  // Stops the replicas in it. They are not made anew elsewhere for as long as the process runs.
  void take_offline(size_t directory, const Error& error);
  bool is_offline(Uuid directory) const;
  std::vector<Misplaced> misplaced() const;
  // Begins to move the replica there. If it is not here yet, that is where it will be made.
  ErrorCode move(const TopicPartition& partition, size_t directory);
  std::vector<LogSummary> summarize() const;
  // For each directory: how long the replica that has waited longest has had no append made durable.
  std::vector<Duration> disk_stalls();
  // For the checkpoint files.
  std::vector<log::LogOffsets> offsets(size_t directory) const;

  // Stops every replica for good. Each directory's logs can then be closed.
  void stop();
  void close(size_t directory, runtime::Callback<Result<>> done);

 private:
  friend class Mover;

  struct Replica {
    std::shared_ptr<Partition> partition;
    size_t directory = 0;
    // The last in which it has fetched in this run, also from another directory.
    LeaderEpoch followed_epoch;
  };
  struct OfflineReplica {
    Uuid topic_id;
    Uuid directory;
  };
  // This loop's use of a directory.
  struct Share {
    size_t logs = 0;
    std::unique_ptr<log::RoomMeter> room;
  };
  struct LocalTopic {
    std::shared_ptr<const config::TopicSettings> settings;
    std::map<int32_t, Replica> replicas;
    std::map<int32_t, OfflineReplica> offline;
  };

  BrokerEpoch eligible_epoch(NodeId broker) const override;
  BrokerEpoch registered_epoch(NodeId broker) const override;
  void propose(IsrProposal proposal, runtime::Callback<IsrVerdict> done) override;
  bool is_in_rack(NodeId broker, std::string_view rack) const override {
    return image_->is_active(broker) && image_->broker(broker)->rack == rack;
  }
  bool is_kafka(NodeId broker) const override {
    return image_->broker(broker) != nullptr && !image_->broker(broker)->is_skidway();
  }
  void suspect(std::shared_ptr<Partition> partition, Offset segment) override {
    if (damage_watcher_) damage_watcher_(std::move(partition), segment);
  }
  Allowance allowance(const Partition& partition, NodeId follower) const override;
  void watch_lag(std::shared_ptr<Partition> partition) override;
  void watch_disk(std::shared_ptr<Partition> partition) override { writing_.push_back(std::move(partition)); }
  std::optional<Instant> followers_needed_since() const override;
  void check_lag();

  // replica_set_producers.cc.
  void note_new_producers(size_t count) override;
  void forget_excess_producers();

  void apply_everything();
  void apply_partition(const metadata::Topic& topic, int32_t index);
  std::shared_ptr<const config::TopicSettings> settings_of(const std::string& name) const;
  void configure(const std::string& name, LocalTopic& topic);
  void add(log::Log& log, size_t directory, Offset high_watermark);
  void adopt(log::RecoveredLog recovered, size_t directory);
  void settle_rivals();
  bool is_offline(std::string_view topic, int32_t partition) const;
  void remove_unassigned(const std::string& name);
  void assign(const std::shared_ptr<Partition>& partition, const Assignment& assignment);
  void retire(const std::shared_ptr<Partition>& partition);
  void announce(const std::shared_ptr<Partition>& partition);
  void update_fetchers();

  // replica_set_directories.cc.
  // The number of directories if there is none of that id.
  size_t directory_named(Uuid id) const;
  // For a replica that has no log here: what to call its directory, if it may be in one that is offline.
  std::optional<Uuid> offline_home(const metadata::Partition& partition) const;
  size_t choose_directory(const TopicPartition& name, const metadata::Partition& partition);
  void note_futures();
  void resume_moves();
  // The switch of a move: takes the replica out and removes its log, and then either puts it back or leaves
  // it offline. The images of the time between are then applied to it.
  void withdraw(Partition& partition, runtime::Job gone);
  void reinstate(log::RecoveredLog recovered, size_t directory, const Assignment& assignment);
  void lose(const TopicPartition& partition, Uuid topic_id);
  void reconsider(const TopicPartition& partition);

  runtime::Loop& loop_;
  const config::Settings& settings_;
  std::optional<config::Settings> changed_settings_;
  Setup setup_;
  std::shared_ptr<const metadata::Image> image_;
  bool in_contact_ = true;
  bool started_ = false;
  bool stopped_ = false;
  // A directory was offline from the start, so what it holds is not known.
  bool some_unread_ = false;
  std::vector<std::unique_ptr<log::Directory>> directories_;
  std::vector<Share> shares_;
  // Logs that have the name of another, of a different topic, until the first image tells which is meant.
  std::vector<std::pair<log::RecoveredLog, size_t>> rivals_;
  std::map<std::string, LocalTopic, std::less<>> topics_;
  std::map<NodeId, std::unique_ptr<Fetcher>> fetchers_;
  std::vector<std::shared_ptr<Partition>> lagging_, writing_;
  runtime::Timer lag_timer_;
  size_t new_producers_ = 0;
  runtime::Timer producers_timer_{loop_};
  std::multimap<std::string, runtime::Callback<const std::shared_ptr<Partition>&>> leadership_watchers_;
  std::vector<runtime::Callback<const std::string&, Uuid>> removal_watchers_;
  runtime::Callback<std::shared_ptr<Partition>, Offset> damage_watcher_;
  // The directories that were asked for, for replicas that are yet to come.
  std::map<TopicPartition, size_t> wishes_;
  std::unique_ptr<Mover> mover_;
};

}  // namespace skidway::replication
