// Clients of two topics whose logs roll and shrink all the time.
//
// `accounts` is compacted. Each key is written a few times and then left or deleted for good, so that a value
// which is lost or comes back is never put right by a later one. `events` has retention by size, and its
// writer also deletes records.
//
// Checked on every replica: the last value of every key is there, and no deleted key is; no acknowledged
// deletion is undone; nothing goes that retention had to keep; and the logs do shrink.
#pragma once

#include <gtest/gtest.h>

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "sim/route.h"
#include "sim/runtime/world.h"

namespace skidway::sim {

class Accounts {
 public:
  // What makes the nodes' housekeeping quick enough for a short run.
  static std::map<std::string, std::string> node_settings();

  // Creates its topics, and then goes on until `finish`.
  Accounts(World& world, std::vector<Endpoint> brokers);

  // Once the faults have ended.
  [[nodiscard]] testing::AssertionResult finish();

 private:
  using Entry = std::pair<std::string, std::optional<std::string>>;
  using Entries = std::map<Offset, Entry>;

  struct Topic {
    const char* name;
    std::map<std::string, std::string> settings;
    Uuid id;
    Entries written;
    bool ended = false;
  };
  struct Copy {
    Offset start{0};
    Entries entries;
  };

  runtime::Task<> write(Topic* topic);
  std::vector<Entry> next_entries(const Topic& topic);
  runtime::Task<> delete_events(Route* route);
  runtime::Task<Copy> read(const Topic* topic, NodeId replica);
  runtime::Task<> check_replicas();
  // Each says what is wrong for good, or else sets `awaited_` to what should still happen.
  std::string judge_accounts(const Copy& copy);
  std::string judge_events(const Copy& copy);

  World& world_;
  runtime::Loop& loop_;
  std::vector<Endpoint> brokers_;
  Topic accounts_, events_;
  std::vector<int> open_keys_;
  int next_key_ = 0;
  Offset deleted_below_{0};
  bool ending_ = false;
  bool checked_ = false;
  std::string violation_, awaited_;
  runtime::TaskScope clients_;
};

}  // namespace skidway::sim
