// The election for a partition of which no replica is known to hold all that was committed: once every
// replica has said where its log ends, the most complete one leads. Kafka elects the last known leader here,
// which can lose records that another replica still has.
//
// Reports are not in the metadata log. Brokers repeat them, so a new controller soon has them again.
#pragma once

#include <map>
#include <utility>

#include "controller/draft.h"
#include "protocol/messages/report_log_ends_request.h"

namespace skidway::controller {

class LogEnds {
 public:
  protocol::ReportLogEndsResponse decide(Draft& draft, const protocol::ReportLogEndsRequest& request);

 private:
  struct Report {
    BrokerEpoch broker_epoch;
    protocol::ReportLogEndsRequest::LogEnd log;
  };
  using Reports = std::map<NodeId, Report>;

  static bool elect(Draft& draft, const metadata::Topic& topic, int32_t index, const Reports& reports);

  std::map<std::pair<Uuid, int32_t>, Reports> reports_;
};

}  // namespace skidway::controller
