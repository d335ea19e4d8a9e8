// What a topic may be called. The name becomes a folder's, so nothing else may reach the disk.
#pragma once

#include <algorithm>
#include <string_view>

#include "base/result.h"

namespace skidway::metadata {

constexpr size_t longest_topic_name = 249;
constexpr std::string_view offsets_topic = "__consumer_offsets";
constexpr std::string_view transactions_topic = "__transaction_state";

// Written only by coordinators.
constexpr bool is_internal_topic(std::string_view name) {
  return name == offsets_topic || name == transactions_topic || name == "__share_group_state";
}

// The message is for the client, with INVALID_TOPIC_EXCEPTION.
inline Result<> check_topic_name(std::string_view name) {
  const auto allowed = [](char c) {
    return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9') || c == '.' ||
           c == '_' || c == '-';
  };
  if (name.empty() || name == "." || name == "..")
    return fail(Failure::invalid, "A topic cannot be called '{}'.", name);
  if (name.size() > longest_topic_name)
    return fail(Failure::invalid, "A topic's name may have {} characters at the most.", longest_topic_name);
  if (!std::ranges::all_of(name, allowed)) {
    return fail(Failure::invalid,
                "The topic name '{}' may only have ASCII letters, digits, '.', '_' and '-'.", name);
  }
  return {};
}

}  // namespace skidway::metadata
