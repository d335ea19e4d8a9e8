#include <algorithm>
#include <map>

#include "broker/handlers.h"
#include "protocol/messages/alter_replica_log_dirs_request.h"

namespace skidway::broker {

void handle(Broker& broker, Exchange<protocol::AlterReplicaLogDirsRequest> exchange) {
  const auto gathering =
      std::make_shared<Gathering<protocol::AlterReplicaLogDirsRequest>>(std::move(exchange));
  const std::vector<replication::LogDirectory>& directories = broker.replicas().directories();
  // The last mention of a partition counts.
  std::map<std::string_view, std::map<int32_t, size_t>> targets;
  for (const auto& wanted : gathering->exchange.request.dirs) {
    const size_t directory =
        std::ranges::find(directories, wanted.path, &replication::LogDirectory::absolute_path) -
        directories.begin();
    for (const auto& topic : wanted.topics) {
      for (const int32_t index : topic.partitions) targets[topic.name][index] = directory;
    }
  }
  // Sized beforehand, since the answers are written through pointers.
  gathering->response.results.reserve(targets.size());
  for (const auto& [topic, partitions] : targets) {
    gathering->response.results.push_back({std::string(topic)});
    auto& answers = gathering->response.results.back().partitions;
    answers.reserve(partitions.size());
    for (const auto& [index, directory] : partitions) {
      answers.push_back({index, ErrorCode::log_dir_not_found});
      if (directory == directories.size()) continue;
      gathering->expect();
      broker.ask<ErrorCode>(
          broker.home_of(topic, index),
          [name = TopicPartition{std::string(topic), index}, to = directory](
              Broker& home, runtime::Callback<ErrorCode> done) { done(home.replicas().move(name, to)); },
          [gathering, answer = &answers.back()](ErrorCode error) {
            answer->error_code = error;
            gathering->arrived();
          });
    }
  }
  gathering->arrived();
}

}  // namespace skidway::broker
