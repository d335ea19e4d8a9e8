// The commands that start from a node's properties file.

#include "cli/commands.h"
#include "cli/output.h"
#include "cli/serve.h"
#include "linux/disk.h"
#include "linux/process.h"
#include "node/storage.h"

namespace skidway::cli {
namespace {

Result<config::Settings> load_settings(const ServeOptions& options) {
  linux::Disk disk;
  config::Properties properties;
  if (options.file) properties = SKIDWAY_TRY(config::read_properties(disk, *options.file));
  for (const std::string& assignment : options.overrides) {
    SKIDWAY_TRY(config::assign_property(properties, assignment));
  }
  return config::Settings::from(properties);
}

}  // namespace

Result<> serve_from_file(const ServeOptions& options) { return serve(SKIDWAY_TRY(load_settings(options))); }

Result<> format_storage(const FormatOptions& options) {
  config::Settings settings = SKIDWAY_TRY(load_settings({options.file, {}}));
  linux::Process process;
  runtime::Loop& loop = process.loop();
  settings.set_host_name(loop.network().host_name());
  const node::Formatted formatted =
      SKIDWAY_TRY(node::format(loop.disk(), loop.random(), loop.wall_time_ms(), settings, options.storage));

  Json directories = Json::array();
  std::string text;
  for (const std::string& path : formatted.directories) {
    directories.push_back(path);
    text += fmt::format("Formatted {} for cluster {}.\n", path, formatted.cluster_id);
  }
  if (options.json) {
    return print(Json::object({{"cluster_id", formatted.cluster_id}, {"formatted", directories}}).line());
  }
  return print(text.empty() ? "All directories are formatted already.\n" : text);
}

}  // namespace skidway::cli
