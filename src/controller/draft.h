// A decision in the making: the state that it starts from, and the records that it has come to so far.
// Each record is replayed as it is added, so later steps of one decision see the earlier ones.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "config/settings.h"
#include "config/topic_settings.h"
#include "controller/sessions.h"
#include "metadata/image.h"
#include "metadata/records.h"
#include "runtime/random.h"

namespace skidway::controller {

using protocol::ErrorCode;

// All that a decision depends on besides the image and the request.
struct Circumstances {
  const config::Settings& settings;
  const Sessions& sessions;
  runtime::Random& random;
  std::string_view cluster_id;
  int16_t kraft_version = 0;
  Offset next_offset;  // Where the records will go.
};

class Draft : public Circumstances {
 public:
  Draft(const Circumstances& circumstances, metadata::Image image)
      : Circumstances(circumstances), image_(std::move(image)) {}

  // `add` invalidates pointers into it. To walk it meanwhile, walk a copy.
  const metadata::Image& image() const { return image_; }
  const metadata::Records& records() const { return records_; }
  const std::vector<std::string>& events() const { return events_; }

  // What lies under a topic's settings, as the controller's own node sees it.
  config::BrokerLayers broker_layers() const {
    return {image_.broker_configs(settings.node_id), image_.cluster_configs(), settings.given};
  }

  void add(metadata::Record record);
  // A line for the node's log.
  template <class... Args>
  void note(fmt::format_string<Args...> event, Args&&... args) {
    events_.push_back(fmt::format(event, std::forward<Args>(args)...));
  }

 private:
  metadata::Image image_;
  metadata::Records records_;
  std::vector<std::string> events_;
};

struct Refusal {
  ErrorCode code = ErrorCode::none;
  std::string message;
};

template <class T = void>
using Verdict = Result<T, Refusal>;

template <class... Args>
std::unexpected<Refusal> refuse(ErrorCode code, fmt::format_string<Args...> message, Args&&... args) {
  return std::unexpected(Refusal{code, fmt::format(message, std::forward<Args>(args)...)});
}

// Fills in the error of a response, or of one of its entries.
template <class Entry>
void report(Entry& entry, const Verdict<>& verdict) {
  entry.error_code = verdict ? ErrorCode::none : verdict.error().code;
  if constexpr (requires { entry.error_message; }) {
    entry.error_message.reset();
    if (!verdict) entry.error_message = verdict.error().message;
  }
}

// Whether a request comes from the broker's current incarnation.
bool has_epoch(const metadata::Image& image, NodeId broker, BrokerEpoch epoch);

}  // namespace skidway::controller
