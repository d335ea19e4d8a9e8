// The rules by which one partition's leader, ISR and eligible replicas change.
//
// A replica that leaves an ISR which is, or thereby falls, below min.insync.replicas stays eligible
// (KIP-966): the high watermark stands still from then on, so it holds all that was committed. A leader comes
// from the ISR or, once that is empty, from the eligible replicas. In a cluster without that feature, the
// last member of an ISR stays in it, however dead.
#pragma once

#include <optional>

#include "controller/draft.h"

namespace skidway::controller {

// Whether the replica is in a directory that its broker still has.
bool is_online(const metadata::Image& image, const metadata::Partition& partition, NodeId replica);
bool can_serve(const metadata::Image& image, const metadata::Partition& partition, NodeId replica);
bool is_drained(const metadata::Image& image, NodeId broker);
void set_directory(metadata::Partition& partition, NodeId replica, Uuid directory);
// Where a new replica is taken to be until its broker says otherwise.
Uuid default_directory(const metadata::Broker& broker);

std::vector<NodeId> without(std::vector<NodeId> replicas, const std::vector<NodeId>& unwanted);

// For the partitions of one topic. It changes copies of them, and `commit` turns a copy into a record.
class Leadership {
 public:
  Leadership(Draft& draft, const metadata::Topic& topic) : draft_(draft), name_(topic.name), id_(topic.id) {}

  void set_isr(metadata::Partition& partition, std::vector<NodeId> isr);
  // Takes the replica out of the ISR if it cannot serve, and elects another leader if that is needed.
  void withdraw_if_unfit(metadata::Partition& partition, NodeId replica);
  // It may have lost records, so it is neither in sync nor eligible.
  void disqualify(metadata::Partition& partition, NodeId replica);
  // Takes the replicas out of the partition altogether.
  void drop(metadata::Partition& partition, std::vector<NodeId> replicas);
  // Keeps a leader that can go on, and otherwise takes the first replica that is safe, or none. A drained
  // broker leads only if no other can.
  void elect(metadata::Partition& partition);
  // Gives up the records that the first replica which can serve lacks. One that is being added may hold next
  // to nothing, so it is taken only on request, and last.
  void elect_uncleanly(int32_t index, metadata::Partition& partition, bool on_request = false);
  // Makes a replica from outside the ISR the leader, and its only member.
  static void crown(metadata::Partition& partition, NodeId replica);
  bool allows_unclean_election() { return settings().unclean_leader_election_enable; }

  // Adds the record, if any, that makes the partition into `wanted`, with its reassignment ended if it can
  // be.
  void commit(int32_t index, metadata::Partition wanted);

 private:
  void end_reassignment(metadata::Partition& partition);
  bool tracks_eligible() const;
  const config::TopicSettings& settings();

  Draft& draft_;
  std::string name_;
  Uuid id_;
  std::optional<config::TopicSettings> settings_;
};

}  // namespace skidway::controller
