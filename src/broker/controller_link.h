// What a broker asks of the active controller on behalf of clients. It lives on the control loop, but any
// loop may call it, naming itself as `caller`, and gets its answer there.
//
// An answer that reports a change arrives only after every loop of this broker has been sent the change.
#pragma once

#include <deque>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "config/settings.h"
#include "protocol/error_code.h"
#include "rpc/server.h"

namespace skidway::raft {
class LeaderChannel;
class Quorum;
}  // namespace skidway::raft
namespace skidway::protocol {
struct CreateTopicsRequest;
}

namespace skidway::broker {

class ControllerLink {
 public:
  using Creations = std::map<std::string, protocol::ErrorCode>;

  ControllerLink(runtime::Loop& loop, raft::Quorum& quorum, const config::Settings& settings);
  ~ControllerLink();

  // On the control loop.
  void set_broker_epoch(BrokerEpoch epoch) { broker_epoch_ = epoch; }
  // The loops have been sent the metadata below `end_offset`.
  void note_published(Offset end_offset);

  // Passes a client's request on in an envelope, and its answer back.
  void forward(runtime::Loop& caller, rpc::Request request);
  // Leaves out the topics for which no answer came in time.
  void create_topics(runtime::Loop& caller, protocol::CreateTopicsRequest request,
                     runtime::Callback<Creations> done);
  // An unknown id if the controller could not be asked.
  void next_producer_id(runtime::Loop& caller, runtime::Callback<ProducerId> done);

 private:
  struct Waiter;

  void send_envelope(const rpc::Request& request, runtime::Callback<rpc::Reply> done);
  void when_current(runtime::Job done);
  void hand_out_producer_ids();

  runtime::Loop& loop_;
  const config::Settings& settings_;
  // Creating a topic may wait for brokers, and must not hold up what is quick.
  std::unique_ptr<raft::LeaderChannel> admin_, creation_, quick_;
  BrokerEpoch broker_epoch_;
  Offset published_;
  std::multimap<Offset, std::unique_ptr<Waiter>> waiters_;

  ProducerId next_producer_id_, producer_id_block_end_;
  std::deque<runtime::Callback<ProducerId>> producer_id_waiters_;
  bool block_requested_ = false;
};

}  // namespace skidway::broker
