#include "cli/doctor.h"

#include <absl/time/time.h>

#include <algorithm>

#include "base/version.h"
#include "cli/command_config.h"
#include "linux/process.h"

namespace skidway::cli {
namespace {

Json as_json(const Findings& findings) {
  Json list = Json::array();
  for (const Finding& finding : findings) {
    Json subjects = Json::array();
    for (const std::string& subject : finding.subjects) subjects.push_back(subject);
    list.push_back(Json::object({{"severity", std::string_view(finding.is_problem ? "problem" : "note")},
                                 {"kind", finding.kind},
                                 {"what", finding.what},
                                 {"advice", finding.advice},
                                 {"subjects", subjects}}));
  }
  return list;
}

std::string as_text(const Diagnosis& diagnosis, int64_t problems) {
  std::string text;
  for (const Finding& finding : diagnosis.findings) {
    text += fmt::format("{:9}{}.\n", finding.is_problem ? "PROBLEM" : "NOTE",
                        escape_control_characters(finding.what));
    if (!finding.advice.empty())
      text += fmt::format("{:9}{}.\n", "", escape_control_characters(finding.advice));
    text += '\n';
  }
  text += "Found " + (problems == 0 ? "no problem" : counted(problems, "problem", "problems"));
  if (const auto& survey = diagnosis.survey) {
    text += fmt::format(" in {} and {}", counted(std::ssize(survey->brokers), "broker", "brokers"),
                        counted(std::ssize(survey->partitions), "partition", "partitions"));
  }
  return text + ".\n";
}

runtime::Task<Diagnosis> examine_and_gather(runtime::Loop& loop, ToolOptions tool, DoctorOptions options,
                                            Json& cluster) {
  Diagnosis diagnosis = co_await diagnose(loop, tool.bootstrap_servers, options.thresholds);
  if (options.bundle && diagnosis.survey)
    cluster = co_await bundle_cluster(loop, *diagnosis.survey, *diagnosis.entry);
  co_return diagnosis;
}

}  // namespace

Result<bool> run_doctor(const ToolOptions& tool, const DoctorOptions& options) {
  linux::Process process(Severity::warning);
  runtime::Loop& loop = process.loop();
  SKIDWAY_TRY(apply_command_config(loop, tool));
  const Json files = SKIDWAY_TRY(bundle_files(loop.disk(), options));
  Json cluster;
  const Diagnosis diagnosis = process.finish(examine_and_gather(loop, tool, options, cluster));
  const int64_t problems = std::ranges::count_if(diagnosis.findings, &Finding::is_problem);
  const Json findings = as_json(diagnosis.findings);
  SKIDWAY_TRY(print(tool.json ? Json::object({{"problems", problems}, {"findings", findings}}).line()
                              : as_text(diagnosis, problems)));
  if (!options.bundle) return problems == 0;

  const std::string bundle =
      Json::object(
          {{"version", std::string_view(skidway_version)},
           {"time", absl::FormatTime(absl::FromUnixMillis(loop.wall_time_ms()), absl::UTCTimeZone())},
           {"machine", bundle_machine()},
           {"findings", findings},
           {"cluster", cluster},
           {"files", files}})
          .indented();
  const auto file = SKIDWAY_TRY(loop.disk().open(*options.bundle, runtime::OpenMode::replace));
  SKIDWAY_TRY(file->write(0, ByteSpan(reinterpret_cast<const uint8_t*>(bundle.data()), bundle.size())));
  if (!tool.json) {
    SKIDWAY_TRY(
        print(fmt::format("Wrote {}. It names hosts, topics and groups: read it before you pass it on.\n",
                          escape_control_characters(*options.bundle))));
  }
  return problems == 0;
}

}  // namespace skidway::cli
