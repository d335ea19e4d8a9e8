#include "node/rooms.h"

#include <map>

namespace skidway::node {

struct Rooms::All final : runtime::Relief {
  bool make_room(const std::string& path, uint64_t bytes) override {
    // Backwards, so that a directory within another comes first.
    for (auto room = by_path.rbegin(); room != by_path.rend(); ++room) {
      if (path.starts_with(room->first + "/")) return room->second->give_up_ballast(path, bytes);
    }
    return false;
  }

  std::map<std::string, std::shared_ptr<log::Room>> by_path;
};

Rooms::Rooms(runtime::Loop& loop, const config::Settings& settings)
    : loop_(loop), settings_(settings), all_(std::make_shared<All>()) {
  std::vector<std::string> paths = settings.log_dirs;
  paths.push_back(settings.metadata_log_dir);
  for (const std::string& path : paths) {
    all_->by_path[path] =
        std::make_shared<log::Room>(loop.disk(), loop.logger("log"), path, settings.log_dir_reserve_bytes);
  }
  loop.disk().set_relief(all_);
}

const std::shared_ptr<log::Room>& Rooms::of(const std::string& path) const { return all_->by_path.at(path); }

void Rooms::tend(const std::string& path, runtime::Callback<Error> on_failure) {
  tasks_.spawn(keep_tending(of(path), std::move(on_failure)));
}

runtime::Task<> Rooms::keep_tending(std::shared_ptr<log::Room> room, runtime::Callback<Error> on_failure) {
  while (true) {
    runtime::Task<Result<>> tending = runtime::in_pool(loop_, [room] { return room->tend(); });
    Result<> tended = co_await tending;
    if (!tended) co_return on_failure(std::move(tended.error()));
    const Duration pause = room->level() == log::Room::Level::ample ? 1000ms : 200ms;
    co_await runtime::sleep(loop_, pause);
  }
}

void Rooms::on_image(const metadata::Image& image, const metadata::Delta& delta) {
  if (!delta.everything && !delta.broker_configs) return;
  const config::Settings now =
      settings_.with_dynamic(image.broker_configs(settings_.node_id), image.cluster_configs());
  for (const auto& [path, room] : all_->by_path) room->set_reserve(now.log_dir_reserve_bytes);
}

}  // namespace skidway::node
