// Which brokers the active controller has heard from lately. None of this is in the log: a new controller
// starts afresh.
#pragma once

#include <map>
#include <vector>

#include "base/ids.h"
#include "base/time.h"

namespace skidway::controller {

struct Session {
  Duration timeout{};
  Instant deadline;
  // The broker sends no heartbeat while it waits for the answer to one.
  int answers_owed = 0;
  // Not if it was only granted, at the start of a term.
  bool heard = false;
  Offset metadata_offset;  // As the broker last reported it.
  Offset handover_offset;  // Known once it has given up its leaderships, in a controlled shutdown.
};

class Sessions {
 public:
  Session& renew(NodeId broker, Duration timeout, Instant now);
  void end(NodeId broker) { sessions_.erase(broker); }
  // The silence is counted again from the answer. Both do nothing for a broker without a session.
  void owe_answer(NodeId broker);
  void answered(NodeId broker, Instant now);
  // Null if the broker has none.
  const Session* find(NodeId broker) const;
  bool empty() const { return sessions_.empty(); }

  // The controller could not listen for that long, so the silence is not the brokers'.
  void excuse(Duration pause, Instant now);
  // Ends the sessions that are over, the oldest first, and returns their brokers.
  std::vector<NodeId> expire(Instant now);

 private:
  std::map<NodeId, Session> sessions_;
};

}  // namespace skidway::controller
