// What the doctor finds, as plain values. Nothing here prints, and nothing changes the cluster.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "cli/survey.h"

namespace skidway::cli {

struct Finding {
  // Otherwise a note: worth knowing, and perhaps meant.
  bool is_problem = true;
  // A fixed name for programs, as "partitions-offline".
  std::string kind;
  // Sentences without their last full stops.
  std::string what, advice;
  // All the addresses, nodes, partitions, topics or ids that it is about.
  std::vector<std::string> subjects;
};
using Findings = std::vector<Finding>;

struct Thresholds {
  int disk_percent = 90;
  // The age of an unread record, or of an open transaction, that raises suspicion.
  int32_t stuck_ms = 60'000;
  // How long a suspect group gets to show progress.
  int32_t watch_ms = 10'000;
};

struct Diagnosis {
  // Problems come first.
  Findings findings;
  // Both are missing if no broker could be used.
  std::optional<Endpoint> entry;
  std::optional<Survey> survey;
};

runtime::Task<Diagnosis> diagnose(runtime::Loop& loop, std::vector<Endpoint> bootstrap_servers,
                                  Thresholds thresholds);

// The parts.
class Brokers;
Findings examine(const Survey& survey, const Thresholds& thresholds);
runtime::Task<Result<Findings>> examine_groups(Brokers& brokers, Thresholds thresholds);
runtime::Task<Result<Findings>> examine_transactions(Brokers& brokers, Thresholds thresholds);

}  // namespace skidway::cli
