// Looks after a running broker's log directories, from the control loop: their checkpoints, their marks of a
// clean stop, and what follows when one fails or hangs.
//
// A failed directory is named to the controller in the last of three steps (KIP-858):
//  1. Every loop stops the replicas that are in it.
//  2. The other directories forget the broker's epoch, and the metadata comes to show which replicas were in
//  it.
//  3. Heartbeats name it.
// So whatever becomes of that directory, no later run can pass off an empty replica as one that is in sync.
#pragma once

#include <deque>
#include <memory>
#include <vector>

#include "broker/replica_reporter.h"
#include "replication/replica_set.h"
#include "runtime/task.h"

namespace skidway::node {

void report_offline(runtime::Loop& loop, const std::string& path, const Error& error);

class DirectoryKeeper {
 public:
  struct Events {
    // For the heartbeats to name.
    runtime::Callback<Uuid> offline;
    // Every second: false while a disk that the broker cannot do without gets no writes done.
    runtime::Callback<bool> working;
  };

  // The references outlive it. `give_up` is called when the node cannot go on.
  DirectoryKeeper(runtime::Loop& loop, const config::Settings& settings, const raft::Quorum& quorum,
                  const std::vector<replication::ReplicaSet*>& replica_sets,
                  broker::ReplicaReporter& reporter, runtime::Callback<Error> give_up);

  // Each of `log_dirs` in turn, before the loops use it.
  void add(const replication::LogDirectory& directory);
  // Once the broker is registered, and the loops have been sent an image that shows it.
  void begin(BrokerEpoch epoch, Events events);
  void on_image(std::shared_ptr<const metadata::Image> image) { image_ = std::move(image); }
  void take_offline(size_t number, const Error& error);
  // Closes the logs, and marks the directories that work as stopped cleanly in `epoch`.
  runtime::Task<Result<>> close(BrokerEpoch epoch);

 private:
  using Offsets = std::vector<log::LogOffsets>;

  struct Directory {
    std::string path;
    Uuid id;
    std::shared_ptr<log::Room> room;
    bool online = true;
    bool epoch_forgotten = false;
    bool checkpointing = false;
    runtime::Job wake;
    Instant last_without_room;
    int late_checks = 0;
    runtime::Future<> finished;
  };
  // For each loop: how many checks ago it was asked after its disks, and what it last answered.
  struct DiskCheck {
    int unanswered = 0;
    std::vector<Duration> stalls;
  };

  bool is_expendable(size_t number) const;
  runtime::Task<> tell_controller(size_t number);
  runtime::Task<> insist_on_telling(size_t number);
  bool leads_unbeknown(Uuid directory) const;
  runtime::Task<> keep_checkpoints(size_t number);
  runtime::Task<Offsets> gather_offsets(size_t number);
  runtime::Task<> keep_watching_disks();
  Duration judge_stalls();
  void ask_after_disks(size_t loop);
  runtime::Task<> close_one(size_t number, BrokerEpoch epoch, std::vector<runtime::Future<>> closed_by_loops);
  runtime::Task<> abandon_if_full(size_t number);
  void abandon(size_t number);
  void wake_all();

  runtime::Loop& loop_;
  const config::Settings& settings_;
  const raft::Quorum& quorum_;
  const std::vector<replication::ReplicaSet*>& replica_sets_;
  broker::ReplicaReporter& reporter_;
  runtime::Callback<Error> give_up_;
  Events events_;
  std::deque<Directory> directories_;
  std::vector<DiskCheck> disk_checks_;
  std::shared_ptr<const metadata::Image> image_;
  BrokerEpoch epoch_;
  // In this run, so it may have taken reported records with it.
  bool any_failed_ = false;
  bool closing_ = false;
  std::optional<Error> fatal_;
  runtime::TaskScope tasks_;
};

}  // namespace skidway::node
