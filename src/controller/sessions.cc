#include "controller/sessions.h"

#include <algorithm>

namespace skidway::controller {

Session& Sessions::renew(NodeId broker, Duration timeout, Instant now) {
  Session& session = sessions_[broker];
  session.timeout = timeout;
  session.deadline = now + timeout;
  return session;
}

void Sessions::owe_answer(NodeId broker) {
  if (const auto found = sessions_.find(broker); found != sessions_.end()) ++found->second.answers_owed;
}

void Sessions::answered(NodeId broker, Instant now) {
  const auto found = sessions_.find(broker);
  if (found == sessions_.end() || found->second.answers_owed == 0) return;
  --found->second.answers_owed;
  found->second.deadline = now + found->second.timeout;
}

const Session* Sessions::find(NodeId broker) const {
  const auto found = sessions_.find(broker);
  return found == sessions_.end() ? nullptr : &found->second;
}

void Sessions::excuse(Duration pause, Instant now) {
  for (auto& [broker, session] : sessions_)
    session.deadline = std::min(session.deadline + pause, now + session.timeout);
}

std::vector<NodeId> Sessions::expire(Instant now) {
  std::multimap<Instant, NodeId> over;
  for (const auto& [broker, session] : sessions_) {
    if (session.deadline <= now && session.answers_owed == 0) over.emplace(session.deadline, broker);
  }
  std::vector<NodeId> brokers;
  for (const auto& [deadline, broker] : over) {
    brokers.push_back(broker);
    end(broker);
  }
  return brokers;
}

}  // namespace skidway::controller
