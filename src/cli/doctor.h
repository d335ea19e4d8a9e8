// `skidway doctor`: prints a diagnosis, and makes the file for a bug report.
#pragma once

#include "cli/commands.h"
#include "cli/diagnosis.h"
#include "cli/output.h"

namespace skidway::cli {

struct DoctorOptions {
  Thresholds thresholds;
  std::optional<std::string> bundle;
  // For the bundle.
  std::vector<std::string> config_files, log_files;
};
// False if it has found a problem.
Result<bool> run_doctor(const ToolOptions& tool, const DoctorOptions& options);

// The parts of a bundle. None holds a secret or a record.
Result<Json> bundle_files(runtime::Disk& disk, const DoctorOptions& options);
runtime::Task<Json> bundle_cluster(runtime::Loop& loop, const Survey& survey, Endpoint entry);
Json bundle_machine();

}  // namespace skidway::cli
