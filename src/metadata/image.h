// The cluster's metadata as of one offset of the metadata log, and what changed between two such images.
//
// Loops share an image as `std::shared_ptr<const Image>`; pointers into it are good for as long as it is
// held. A copy shares nearly everything with its original. Only replay.h changes one.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "base/bytes.h"
#include "base/endpoint.h"
#include "base/ids.h"
#include "base/uuid.h"
#include "config/properties.h"
#include "metadata/acls.h"
#include "metadata/shared_map.h"
#include "metadata/users.h"

namespace skidway::metadata {

// Kafka's stand-ins for the id of a replica's directory.
constexpr Uuid migrating_directory{0, 0};
constexpr Uuid unassigned_directory{0, 1};
constexpr Uuid lost_directory{0, 2};

struct Listener {
  std::string name;
  Endpoint endpoint;
  int16_t security_protocol = 0;

  bool operator==(const Listener&) const = default;
};

struct FeatureRange {
  int16_t min = 0;
  int16_t max = 0;

  bool contains(int16_t level) const { return min <= level && level <= max; }
  bool operator==(const FeatureRange&) const = default;
};

using FeatureRanges = std::map<std::string, FeatureRange, std::less<>>;
using FeatureLevels = std::map<std::string, int16_t, std::less<>>;

// What brokers and controllers both register.
struct Registration {
  NodeId id;
  Uuid incarnation;
  std::vector<Listener> listeners;
  FeatureRanges features;

  // Null if there is none of that name.
  const Listener* listener(std::string_view name) const;
  bool is_skidway() const;
  bool operator==(const Registration&) const = default;
};

// What the operator wants of a broker. It lasts through the broker's restarts.
enum class Duty : int8_t {
  full,
  drained,  // It leads only what no other broker can.
  leaving,  // The same, and its replicas go elsewhere.
};

struct Broker : Registration {
  BrokerEpoch epoch;
  std::optional<std::string> rack;
  bool fenced = true;
  bool in_controlled_shutdown = false;
  std::vector<Uuid> directories;  // Those that are online.
  std::optional<std::vector<Uuid>> cordoned_directories;
  Duty duty = Duty::full;

  // May lead, and may join an ISR.
  bool active() const { return !fenced && !in_controlled_shutdown; }
  // Whether a replica that is assigned to `directory` can be there.
  bool has_online(Uuid directory) const;
  bool operator==(const Broker&) const = default;
};

struct Partition {
  NodeId leader;  // Unknown while there is none.
  LeaderEpoch leader_epoch{0};
  int32_t partition_epoch = 0;
  std::vector<NodeId> replicas;
  std::vector<Uuid> directories;  // One for each replica.
  std::vector<NodeId> isr;
  std::vector<NodeId> elr;
  std::vector<NodeId> last_known_elr;
  std::vector<NodeId> adding_replicas;
  std::vector<NodeId> removing_replicas;
  // The leader was elected from outside the ISR, and has not yet said that it has recovered.
  bool leader_recovering = false;
  // The replica count that the balancer is to reach as brokers allow. 0 once it has.
  int16_t wanted_replicas = 0;
  // The reassignment under way is the balancer's, and goes at its rate.
  bool paced = false;

  bool has_replica(NodeId broker) const;
  bool in_isr(NodeId broker) const;
  bool is_reassigning() const { return !adding_replicas.empty() || !removing_replicas.empty(); }
  // The replicas that it has once its reassignment is done.
  std::vector<NodeId> target_replicas() const;
  // min.insync.replicas, capped at the replica count. Replicas that are being added do not count, or a
  // partition with one copy would take no writes until it had two.
  size_t least_isr(int32_t min_insync_replicas) const;
  // None is known to hold all that was committed.
  bool lacks_safe_replica() const { return !leader.known() && isr.empty() && elr.empty(); }
  // `lost_directory` if the broker has no replica.
  Uuid directory_on(NodeId broker) const;
  bool operator==(const Partition&) const = default;
};

struct Topic {
  std::string name;
  Uuid id;
  SharedMap<int32_t, Partition> partitions;

  // Null if there is none.
  const Partition* partition(int32_t index) const { return partitions.find(index); }
  int32_t partition_count() const { return static_cast<int32_t>(partitions.size()); }
  bool is_internal() const;
  bool operator==(const Topic&) const = default;
};

struct ConfigResource {
  // Kafka's numbers. Other types are kept as they come.
  static constexpr int8_t topic = 2;
  static constexpr int8_t broker = 4;
  static constexpr int8_t broker_logger = 8;
  static constexpr int8_t client_metrics = 16;
  static constexpr int8_t group = 32;

  int8_t type = 0;
  std::string name;

  auto operator<=>(const ConfigResource&) const = default;
};

struct Image {
  // Each gives null if there is none.
  const Topic* topic(std::string_view name) const { return topics.find(name); }
  const Topic* topic(Uuid id) const;
  const Partition* partition(std::string_view topic_name, int32_t index) const;
  const Broker* broker(NodeId id) const { return brokers.find(id); }

  // Each is empty if nothing has been set.
  const config::Properties& configs_of(const ConfigResource& resource) const;
  const config::Properties& topic_configs(std::string_view name) const;
  const config::Properties& broker_configs(NodeId id) const;
  const config::Properties& cluster_configs() const;

  // 0 for a feature that is not finalized. kraft.version is the quorum's, and is not here.
  int16_t feature_level(std::string_view name) const;
  // 0 until the cluster has been bootstrapped.
  int16_t metadata_version() const;
  bool is_active(NodeId broker_id) const;
  // Those whose broker is unknown or fenced, or whose directory is offline.
  std::vector<NodeId> offline_replicas(const Partition& partition) const;

  bool operator==(const Image&) const = default;

  Offset offset;  // Of the last record that it reflects.
  FeatureLevels features;
  SharedMap<NodeId, Broker> brokers;
  SharedMap<NodeId, Registration> controllers;
  SharedMap<std::string, Topic> topics;
  SharedMap<Uuid, std::string> topic_names;
  size_t partition_count = 0;  // Of all topics.
  SharedMap<ConfigResource, config::Properties> configs;
  Acls acls;
  Users users;
  // Of kinds that this build does not act on, such as quotas: as they came, and in their order, for
  // snapshots.
  SharedMap<size_t, Bytes> foreign_records;
  ProducerId next_producer_id{0};  // All below it have been handed out.
};

struct Delta {
  struct RemovedTopic {
    std::string name;
    Uuid id;

    bool operator==(const RemovedTopic&) const = default;
  };

  // The first image, or one from a snapshot: anything may have changed, and only `removed_topics` is
  // complete.
  bool everything = false;
  // Apply these first: a topic of the same name may have been created since.
  std::vector<RemovedTopic> removed_topics;
  // New and changed partitions, by topic id. All are in the new image.
  std::map<Uuid, std::set<int32_t>> partitions;
  std::set<std::string> topic_configs;
  bool broker_configs = false;  // Of any broker, or the cluster's defaults.
  bool group_configs = false;
  std::set<NodeId> brokers;  // Registered, changed or unregistered.
  bool controllers = false;
  bool features = false;
  bool acls = false;
  bool users = false;

  // Then only the offset has moved, or something that no field above names.
  bool empty() const { return *this == Delta{}; }
  bool operator==(const Delta&) const = default;
};

}  // namespace skidway::metadata
