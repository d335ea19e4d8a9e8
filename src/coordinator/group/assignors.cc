#include "coordinator/group/assignors.h"

#include <algorithm>
#include <map>
#include <numeric>
#include <set>

namespace skidway::coordinator {
namespace {

// For each topic, the subscriptions that have it and have a member.
std::vector<std::vector<size_t>> subscriptions_by_topic(const AssignorInput& input) {
  std::set<size_t> used;
  for (const AssignorInput::Member& member : input.members) used.insert(member.subscription);
  std::vector<std::vector<size_t>> by_topic(input.topics.size());
  for (const size_t subscription : used) {
    for (const size_t topic : input.subscriptions[subscription]) by_topic[topic].push_back(subscription);
  }
  return by_topic;
}

class Uniform {
 public:
  explicit Uniform(const AssignorInput& input)
      : input_(input),
        readers_(subscriptions_by_topic(input)),
        held_(input.members.size()),
        loads_(input.subscriptions.size()) {
    for (const AssignorInput::Topic& topic : input.topics) taken_.emplace_back(topic.partitions);
  }

  std::vector<Partitions> run() {
    keep_former();
    hand_out_the_rest();
    // Each move makes the loads more even, so this ends.
    while (even_out()) {
    }
    std::vector<Partitions> shares;
    for (const std::vector<Held>& held : held_) {
      Partitions& share = shares.emplace_back();
      for (const auto& [index, topic] : held) share.push_back({input_.topics[topic].id, index});
      std::ranges::sort(share);
    }
    return shares;
  }

 private:
  // An index and a topic. In this order topics alternate, so a member gives away some of each.
  using Held = std::pair<int32_t, size_t>;
  // A number of partitions, and the member that has it.
  using Load = std::pair<size_t, size_t>;

  Load load_of(size_t member) const { return {held_[member].size(), member}; }
  std::set<Load>& peers_of(size_t member) { return loads_[input_.members[member].subscription]; }

  Load lightest_reader(size_t topic) const {
    Load lightest{SIZE_MAX, 0};
    for (const size_t subscription : readers_[topic])
      lightest = std::min(lightest, *loads_[subscription].begin());
    return lightest;
  }

  void give(size_t member, Held partition) {
    peers_of(member).erase(load_of(member));
    held_[member].push_back(partition);
    peers_of(member).insert(load_of(member));
  }

  Held take(size_t member, size_t position) {
    peers_of(member).erase(load_of(member));
    const Held partition = std::exchange(held_[member][position], held_[member].back());
    held_[member].pop_back();
    peers_of(member).insert(load_of(member));
    return partition;
  }

  void keep_former() {
    std::map<Uuid, size_t> positions;
    for (size_t topic = 0; topic < input_.topics.size(); ++topic) positions[input_.topics[topic].id] = topic;
    for (size_t member = 0; member < held_.size(); ++member) {
      const auto& [subscription, former] = input_.members[member];
      for (const auto& [id, index] : former) {
        const auto found = positions.find(id);
        if (found == positions.end()) continue;
        const size_t topic = found->second;
        if (index < 0 || index >= input_.topics[topic].partitions || taken_[topic][index] ||
            !std::ranges::binary_search(input_.subscriptions[subscription], topic)) {
          continue;
        }
        taken_[topic][index] = true;
        held_[member].emplace_back(index, topic);
      }
      std::ranges::sort(held_[member]);
      peers_of(member).insert(load_of(member));
    }
  }

  void hand_out_the_rest() {
    // Topics with the least choice go first, which leaves less to even out.
    std::vector<size_t> topics(input_.topics.size());
    std::iota(topics.begin(), topics.end(), 0);
    std::ranges::stable_sort(topics, {}, [&](size_t topic) { return readers_[topic].size(); });
    for (const size_t topic : topics) {
      if (readers_[topic].empty()) continue;
      for (int32_t index = 0; index < input_.topics[topic].partitions; ++index) {
        if (!taken_[topic][index]) give(lightest_reader(topic).second, {index, topic});
      }
    }
  }

  // Looks at each partition once, always at one of the heaviest member. Returns whether any moved.
  bool even_out() {
    std::set<Load> givers;
    std::vector<size_t> unseen(held_.size());
    for (size_t member = 0; member < held_.size(); ++member) {
      unseen[member] = held_[member].size();
      if (unseen[member] > 0) givers.insert(load_of(member));
    }
    bool moved = false;
    while (!givers.empty()) {
      const auto [load, giver] = givers.extract(std::prev(givers.end())).value();
      const size_t position = --unseen[giver];
      const Load lightest = lightest_reader(held_[giver][position].second);
      if (lightest.first + 1 < load) {
        give(lightest.second, take(giver, position));
        if (givers.erase(lightest) != 0) givers.insert(load_of(lightest.second));
        moved = true;
      }
      if (position > 0) givers.insert(load_of(giver));
    }
    return moved;
  }

  const AssignorInput& input_;
  std::vector<std::vector<size_t>> readers_;
  std::vector<std::vector<bool>> taken_;
  std::vector<std::vector<Held>> held_;
  // Of the members of each subscription.
  std::vector<std::set<Load>> loads_;
};

}  // namespace

std::vector<Partitions> assign_uniform(const AssignorInput& input) { return Uniform(input).run(); }

std::vector<Partitions> assign_range(const AssignorInput& input) {
  std::vector<std::vector<size_t>> members_of(input.subscriptions.size());
  for (size_t member = 0; member < input.members.size(); ++member)
    members_of[input.members[member].subscription].push_back(member);

  std::vector<Partitions> shares(input.members.size());
  // Topics with the same readers share the list of them.
  std::map<std::vector<size_t>, std::vector<size_t>> lists;
  const std::vector<std::vector<size_t>> by_topic = subscriptions_by_topic(input);
  for (size_t topic = 0; topic < input.topics.size(); ++topic) {
    if (by_topic[topic].empty()) continue;
    std::vector<size_t>& readers = lists[by_topic[topic]];
    if (readers.empty()) {
      for (const size_t subscription : by_topic[topic])
        readers.insert(readers.end(), members_of[subscription].begin(), members_of[subscription].end());
      std::ranges::sort(readers);
    }
    const auto [id, partitions] = input.topics[topic];
    const auto count = static_cast<int32_t>(readers.size());
    for (int32_t reader = 0, next = 0; next < partitions; ++reader) {
      const int32_t end = next + partitions / count + (reader < partitions % count ? 1 : 0);
      while (next < end) shares[readers[reader]].push_back({id, next++});
    }
  }
  for (Partitions& share : shares) std::ranges::sort(share);
  return shares;
}

}  // namespace skidway::coordinator
