// Works out which replicas should move. A plan follows from an image and the brokers' sizes alone, and takes
// the reassignments under way as done. So any controller can make it again at any point, and none has to
// store it.
//
// First comes what is necessary: replicas leave the brokers that are being decommissioned, and partitions get
// the replica count that they want. Evening out then goes by racks, replicas, bytes and leaders, in that
// order, and no step undoes an earlier one. A figure that is near enough to the mean is left alone.
#pragma once

#include <map>
#include <memory>
#include <optional>

#include "metadata/image.h"

namespace skidway::controller {

// What one broker has reported.
struct DiskUse {
  int64_t total_bytes = 0;
  int64_t free_bytes = 0;
  std::map<std::pair<Uuid, int32_t>, int64_t> logs;
};
using Survey = std::map<NodeId, std::shared_ptr<const DiskUse>>;

// How far from the mean a broker may be.
struct Tolerance {
  double share = 0;
  int64_t bytes = 0;  // For disk use, if that is more than the share.
};

struct Load {
  int64_t leaders = 0;
  int64_t replicas = 0;
  int64_t bytes = 0;
};

struct Move {
  std::string topic;
  Uuid topic_id;
  int32_t index = 0;
  // As the image has them.
  std::vector<NodeId> replicas;
  int16_t wanted_replicas = 0;

  std::vector<NodeId> target;
  std::map<NodeId, int64_t> bytes_to_copy;  // For each broker that gains a replica.
  bool begun = false;
  bool necessary = false;
};

struct BalancePlan {
  std::vector<Move> moves;  // The necessary ones first.
  std::map<NodeId, Load> present, planned;
  // Why something that should be done is not in the plan, or will not get on.
  std::optional<std::string> obstacle;
};

// Whether a plan without a tolerance could have a move.
bool has_necessary_moves(const metadata::Image& image);

// Without a tolerance, only what is necessary.
BalancePlan plan_balance(const metadata::Image& image, const Survey& survey,
                         std::optional<Tolerance> tolerance);

}  // namespace skidway::controller
