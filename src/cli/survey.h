// The state of a cluster at one moment, as plain values. Every broker is asked, side by side, so a survey
// takes seconds at most, and one broker's old metadata cannot make things look better than they are.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/ids.h"
#include "base/uuid.h"
#include "cli/probe.h"

namespace skidway::cli {

struct Survey {
  struct Disk {
    std::string path;
    bool online = true;
    int64_t replica_bytes = 0;
    // -1 if the broker does not say.
    int64_t total_bytes = -1;
    int64_t usable_bytes = -1;

    std::optional<int64_t> used_percent() const;
  };

  struct Broker {
    NodeId id;
    Endpoint address;
    std::optional<std::string> rack;
    // A fenced broker is not asked anything.
    bool fenced = false;
    // By `skidway cluster drain` and `decommission`.
    bool drained = false, leaving = false;
    // What is at its address.
    Listener listener;
    // If that is a broker, but not this one: "broker 2".
    std::optional<std::string> impostor;
    Result<std::vector<Disk>> disks;
    // Its log.dir.reserve.bytes.
    int64_t reserve_bytes = -1;

    bool answers() const { return !fenced && listener.kind == Listener::Kind::broker && !impostor; }
  };

  struct Replica {
    NodeId id;
    Uuid directory;
    std::optional<Endpoint> address;
    // In records of the metadata log. Nothing if the leader has not heard from it.
    std::optional<int64_t> lag;
    // It has fetched to the end of the log since the survey began.
    bool caught_up = false;
  };

  struct Quorum {
    NodeId leader;
    LeaderEpoch epoch;
    Offset high_watermark;
    std::vector<Replica> voters, observers;

    size_t majority() const { return voters.size() / 2 + 1; }
  };

  struct Partition {
    TopicPartition name;
    NodeId leader;
    LeaderEpoch epoch;
    std::vector<NodeId> replicas;
    // Those on which all brokers that know this epoch agree.
    std::vector<NodeId> isr;
    // Capped at the number of replicas, without those that are still being copied. Nothing if the topic's
    // settings could not be read.
    std::optional<size_t> min_isr;
    // While it is being reassigned.
    std::vector<NodeId> adding, removing;

    bool is_offline() const { return !leader.known(); }
    bool is_below_minimum() const { return isr.size() < min_isr.value_or(0); }
    // The replicas that are out of sync, apart from those that are still being added.
    std::vector<NodeId> missing() const;
  };

  std::string cluster_id;
  // Both in order. Kafka before 4.0 leaves out fenced brokers.
  std::vector<Broker> brokers;
  std::vector<Partition> partitions;
  Result<Quorum> quorum;

  const Broker* broker(NodeId id) const;
};

// Fails only if the broker at `entry` does not answer.
runtime::Task<Result<Survey>> survey_cluster(runtime::Loop& loop, Endpoint entry);

// "orders-0, orders-1, orders-2 and 9 more"
std::string some_of(const std::vector<std::string>& names);

}  // namespace skidway::cli
