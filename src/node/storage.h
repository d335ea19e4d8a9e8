// A node's directories: locked against other processes, checked to be this node's, and formatted as Kafka
// formats them. All calls block.
//
// Formatting is safe against a crash at any step. It takes effect with the meta.properties of the metadata
// log's directory, and what it wrote before that still counts as empty.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "config/settings.h"
#include "raft/quorum.h"
#include "runtime/disk.h"
#include "runtime/random.h"

namespace skidway::node {

// What a directory starts out with.
struct Genesis {
  std::string cluster_id;
  Uuid directory_id;  // Of the metadata log's directory. Zero for a new one.
  // The first voters under kraft.version 1.
  std::optional<raft::VoterSet> voters;
  // What the first controller writes into an empty log.
  std::vector<Bytes> bootstrap_records;
  // See `Storage::founders`.
  std::string founders;
  bool lost_promises = false;
  int64_t timestamp_ms = 0;
};

class Storage {
 public:
  // Creates the directories that are missing, and locks them all until it is destroyed. An error names the
  // path and the remedy. A formatted node goes on without a log directory that is broken: see `failure`.
  static Result<Storage> open(runtime::Disk& disk, const config::Settings& settings);

  // Whether the metadata log's directory is.
  bool formatted() const { return !directories_.front().id.is_zero() || directories_.front().lacks_only_id; }
  // Known as soon as any directory is formatted.
  const std::string& cluster_id() const { return cluster_id_; }
  raft::Identity identity() const { return {cluster_id_, directories_.front().id, founders_.empty()}; }
  // For one of `log_dirs`, or `metadata_log_dir`. Zero while it is empty.
  Uuid directory_id(const std::string& path) const { return directory(path).id; }
  // Set for a log directory that cannot be read or written. Its id is then zero.
  const std::optional<Error>& failure(const std::string& path) const { return directory(path).failure; }
  // The nodes that formed the cluster by themselves, as id@host:port:directory,...; empty for any other
  // cluster.
  const std::string& founders() const { return founders_; }
  // Encoded metadata records, from the zero checkpoint or else bootstrap.checkpoint. Empty if there is
  // neither.
  Result<std::vector<Bytes>> bootstrap_records() const;

  // The id that an empty node tells the other founders. It survives a crash, but not the loss of the disk.
  Result<Uuid> reserve_directory_id(runtime::Random& random);
  // Formats the directories that are empty, and returns their paths.
  Result<std::vector<std::string>> format(const Genesis& genesis, runtime::Random& random);

 private:
  struct Directory {
    std::string path;
    std::shared_ptr<runtime::File> lock;
    Uuid id;
    bool lacks_only_id = false;  // As Kafka before 3.7 formatted them.
    std::optional<Error> failure;
  };

  Storage(runtime::Disk& disk, NodeId node_id) : disk_(&disk), node_id_(node_id) {}
  const Directory& directory(const std::string& path) const;
  Result<> add_directory(const std::string& path);
  Result<> check_empty(const std::string& path) const;
  Result<> read_meta_properties(Directory& directory);
  Result<> write_genesis(const Genesis& genesis);

  runtime::Disk* disk_;
  NodeId node_id_;
  std::vector<Directory> directories_;  // The metadata log's comes first.
  std::string cluster_id_;
  std::string founders_;
};

// The flags of kafka-storage.sh format.
struct FormatOptions {
  std::string cluster_id;  // May be left out for a cluster of one.
  bool standalone = false;
  std::string initial_controllers;  // id@host:port:directory,...
  bool no_initial_controllers = false;
  std::string release_version;        // "4.1" or "4.1-IV1". Empty for the newest.
  std::vector<std::string> features;  // name=level
  bool ignore_formatted = false;
  std::vector<std::string> scram_users;  // SCRAM-SHA-256=[name=...,password=...]
};

struct Formatted {
  std::string cluster_id;
  std::vector<std::string> directories;  // Those that were empty.
};

// Give it settings whose host name is set.
Result<Formatted> format(runtime::Disk& disk, runtime::Random& random, int64_t wall_time_ms,
                         const config::Settings& settings, const FormatOptions& options);

// The feature levels, the cluster-wide min.insync.replicas and the users that a new cluster starts with.
Result<std::vector<Bytes>> bootstrap_records(const config::Settings& settings,
                                             const FormatOptions& options = {});
// Reads id@host:port:directory,...
Result<raft::VoterSet> parse_voters(const std::string& text, const config::Settings& settings);
// This node as the only voter.
raft::VoterSet sole_voter(const config::Settings& settings, Uuid directory_id);

}  // namespace skidway::node
