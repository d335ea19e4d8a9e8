// Requests to the quorum's leader, whoever that is, over a connection of their own. A request waits until a
// leader is known, and is sent again when the connection fails, the leader changes or the answer says that
// another is the controller. So it may arrive more than once. It ends with an answer or at its deadline.
//
// A leader answers one connection in order: give heartbeats a channel that nothing slow shares.
#pragma once

#include <algorithm>
#include <cstdint>
#include <map>
#include <memory>
#include <string>

#include "raft/quorum.h"
#include "rpc/client.h"

namespace skidway::raft {

// Whether a response says that its request came to a node that is not, or is no longer, the controller.
// Responses without an error of their own say so for each topic.
constexpr auto not_controller = [](const auto& response) {
  const auto says_so = [](const auto& part) {
    return part.error_code == protocol::ErrorCode::not_controller;
  };
  if constexpr (requires { response.error_code; }) {
    return says_so(response);
  } else if constexpr (requires { response.topics; }) {
    return std::ranges::any_of(response.topics, says_so);
  } else if constexpr (requires { response.responses; }) {
    return std::ranges::any_of(response.responses, says_so);
  } else if constexpr (requires { response.filter_results; }) {
    return std::ranges::any_of(response.filter_results, says_so);
  } else if constexpr (requires { response.entries; }) {
    return std::ranges::any_of(response.entries, says_so);
  } else {
    return std::ranges::any_of(response.results, says_so);
  }
};

class LeaderChannel {
 public:
  // On the control loop. Destroying the channel drops its callbacks.
  LeaderChannel(runtime::Loop& loop, Quorum& quorum, std::string client_id);
  ~LeaderChannel();

  // `try_again(const Response&)` says whether the answer is a NOT_CONTROLLER. `done` is never called from
  // within this call. Its errors are `Failure::timed_out` and `Failure::unsupported`.
  template <class Request, class TryAgain>
  void send(Request request, Duration timeout, TryAgain try_again,
            runtime::Callback<Result<typename Request::Response>> done) {
    send_versioned<Request>([request = std::move(request)](int16_t) { return request; }, timeout,
                            std::move(try_again), std::move(done));
  }

  // The same, where `build(int16_t version)` makes the request anew for each attempt.
  template <class Request, class Build, class TryAgain>
  void send_versioned(Build build, Duration timeout, TryAgain try_again,
                      runtime::Callback<Result<typename Request::Response>> done) {
    enqueue(std::make_shared<TypedCall<Request, Build, TryAgain>>(std::move(build), std::move(try_again),
                                                                  std::move(done)),
            timeout);
  }

 private:
  struct Call {
    virtual ~Call() = default;
    // `attempted` gets an error unless there is an answer for the caller.
    virtual void attempt(rpc::Client& client, Duration timeout, runtime::Callback<Result<>> attempted) = 0;
    // Gives the caller that answer, or the error.
    virtual void finish(Result<> outcome) = 0;
  };

  template <class Request, class Build, class TryAgain>
  struct TypedCall final : Call, std::enable_shared_from_this<TypedCall<Request, Build, TryAgain>> {
    using Answer = Result<typename Request::Response>;

    TypedCall(Build build, TryAgain try_again, runtime::Callback<Answer> done)
        : build(std::move(build)), try_again(std::move(try_again)), done(std::move(done)) {}

    void attempt(rpc::Client& client, Duration timeout, runtime::Callback<Result<>> attempted) override {
      const auto self = this->shared_from_this();
      client.send_versioned<Request>([self](int16_t version) { return self->build(version); }, timeout,
                                     [self, attempted = std::move(attempted)](Answer received) mutable {
                                       if (!received)
                                         return attempted(std::unexpected(std::move(received).error()));
                                       if (self->try_again(*received))
                                         return attempted(fail(Failure::refused, "it is not the controller"));
                                       self->answer = std::move(received);
                                       attempted(Result<>());
                                     });
    }
    void finish(Result<> outcome) override {
      done(outcome ? std::move(answer) : Answer(std::unexpected(std::move(outcome).error())));
    }

    Build build;
    TryAgain try_again;
    runtime::Callback<Answer> done;
    Answer answer;
  };

  struct Pending;

  void enqueue(std::shared_ptr<Call> call, Duration timeout);
  void follow_leader();
  void attempt(uint64_t id);
  void on_attempted(uint64_t id, Result<> outcome);
  void finish(uint64_t id, Result<> outcome);

  runtime::Loop& loop_;
  Quorum& quorum_;
  std::string client_id_;
  std::unique_ptr<rpc::Client> client_;
  std::map<uint64_t, std::unique_ptr<Pending>> pending_;
  uint64_t next_id_ = 0;
  runtime::Lifetime lifetime_;
};

}  // namespace skidway::raft
