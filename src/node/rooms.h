// The rooms of all of a node's directories. It tends them, which also shows when an idle directory is gone,
// and lends their ballast to whatever finds its disk full.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "config/settings.h"
#include "log/room.h"
#include "metadata/image.h"
#include "runtime/task.h"

namespace skidway::node {

class Rooms {
 public:
  // `settings` outlives it.
  Rooms(runtime::Loop& loop, const config::Settings& settings);

  // For one of `log_dirs`, or `metadata_log_dir`.
  const std::shared_ptr<log::Room>& of(const std::string& path) const;
  // Until it fails, which `on_failure` is then told.
  void tend(const std::string& path, runtime::Callback<Error> on_failure);
  void on_image(const metadata::Image& image, const metadata::Delta& delta);

 private:
  struct All;

  runtime::Task<> keep_tending(std::shared_ptr<log::Room> room, runtime::Callback<Error> on_failure);

  runtime::Loop& loop_;
  const config::Settings& settings_;
  std::shared_ptr<All> all_;
  runtime::TaskScope tasks_;
};

}  // namespace skidway::node
