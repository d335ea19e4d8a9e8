#include <algorithm>
#include <map>
#include <set>

#include "broker/handlers.h"
#include "protocol/messages/describe_log_dirs_request.h"

namespace skidway::broker {
namespace {

using protocol::DescribeLogDirsRequest;
using Response = protocol::DescribeLogDirsResponse;
using replication::LogSummary;

struct Survey {
  Exchange<DescribeLogDirsRequest> exchange;
  std::vector<LogSummary> logs;
  size_t awaited = 0;
};

void keep_only_asked(std::vector<LogSummary>& logs, const DescribeLogDirsRequest& request) {
  if (!request.topics) return;
  std::map<std::string_view, std::set<int32_t>> asked;
  for (const auto& topic : *request.topics)
    asked[topic.topic].insert(topic.partitions.begin(), topic.partitions.end());
  std::erase_if(logs, [&](const LogSummary& log) {
    const auto topic = asked.find(log.partition.topic);
    return topic == asked.end() || !topic->second.contains(log.partition.partition);
  });
}

void answer(Broker& broker, Survey& survey) {
  Response response;
  for (const replication::LogDirectory& directory : broker.replicas().directories()) {
    auto& result = response.results.emplace_back();
    result.log_dir = directory.absolute_path;
    if (directory.failure) {
      result.error_code = ErrorCode::kafka_storage_error;
      continue;
    }
    const runtime::Space space = directory.room->space();
    result.total_bytes = static_cast<int64_t>(space.total_bytes);
    result.usable_bytes = static_cast<int64_t>(space.free_bytes);
  }
  keep_only_asked(survey.logs, survey.exchange.request);
  std::ranges::sort(survey.logs, {}, &LogSummary::partition);
  for (const LogSummary& log : survey.logs) {
    auto& result = response.results[log.directory];
    if (result.error_code != ErrorCode::none) continue;
    if (result.topics.empty() || result.topics.back().name != log.partition.topic)
      result.topics.push_back({log.partition.topic});
    result.topics.back().partitions.push_back(
        {log.partition.partition, static_cast<int64_t>(log.size_bytes), log.offset_lag, log.future});
  }
  survey.exchange.reply(response);
}

}  // namespace

void handle(Broker& broker, Exchange<DescribeLogDirsRequest> exchange) {
  using Logs = std::vector<LogSummary>;
  const auto survey = std::make_shared<Survey>(Survey{std::move(exchange), {}, broker.all().size()});
  for (Broker* there : broker.all()) {
    broker.ask<Logs>(
        *there, [](Broker& home, runtime::Callback<Logs> done) { done(home.replicas().summarize()); },
        [&broker, survey](Logs logs) {
          std::ranges::move(logs, std::back_inserter(survey->logs));
          if (--survey->awaited == 0) answer(broker, *survey);
        });
  }
}

}  // namespace skidway::broker
