// Who may vote. Under kraft.version 0 the set is `controller.quorum.voters`; under 1 it is the newest
// VotersRecord, and a voter is known by its directory as well as its id.
#pragma once

#include <algorithm>
#include <cstdint>
#include <string>
#include <vector>

#include "base/endpoint.h"
#include "base/ids.h"
#include "base/uuid.h"

namespace skidway::raft {

constexpr int16_t newest_kraft_version = 1;

struct ReplicaKey {
  NodeId id;
  Uuid directory;  // Zero where it is not known.

  auto operator<=>(const ReplicaKey&) const = default;
};

struct NamedEndpoint {
  std::string listener;
  Endpoint endpoint;

  bool operator==(const NamedEndpoint&) const = default;
};

struct Voter {
  ReplicaKey key;
  std::vector<NamedEndpoint> endpoints;
  int16_t min_kraft_version = 0;
  int16_t max_kraft_version = newest_kraft_version;

  bool operator==(const Voter&) const = default;
};

struct VoterSet {
  std::vector<Voter> voters;

  // Null if no voter has the id.
  const Voter* find(NodeId id) const {
    const auto found = std::ranges::find(voters, id, [](const Voter& voter) { return voter.key.id; });
    return found == voters.end() ? nullptr : &*found;
  }
  bool contains(ReplicaKey key) const {
    const Voter* voter = find(key.id);
    return voter != nullptr && (voter->key.directory.is_zero() || voter->key.directory == key.directory);
  }
  size_t size() const { return voters.size(); }
  size_t majority() const { return voters.size() / 2 + 1; }

  bool operator==(const VoterSet&) const = default;
};

}  // namespace skidway::raft
