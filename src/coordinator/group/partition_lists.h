// Between sorted partitions, and the lists of topics with their partitions that messages have.
#pragma once

#include <algorithm>
#include <vector>

#include "coordinator/group/assignors.h"

namespace skidway::coordinator {

template <class Entry>
void list_by_topic(const Partitions& partitions, std::vector<Entry>& list) {
  for (const auto& [topic, index] : partitions) {
    if (list.empty() || list.back().topic_id != topic) list.push_back({.topic_id = topic});
    list.back().partitions.push_back(index);
  }
}

template <class T>
std::vector<T> sorted_set(std::vector<T> items) {
  std::ranges::sort(items);
  items.erase(std::unique(items.begin(), items.end()), items.end());
  return items;
}

template <class Entry>
Partitions partitions_of(const std::vector<Entry>& list) {
  Partitions partitions;
  for (const Entry& entry : list) {
    for (const int32_t index : entry.partitions) partitions.push_back({entry.topic_id, index});
  }
  return sorted_set(std::move(partitions));
}

}  // namespace skidway::coordinator
