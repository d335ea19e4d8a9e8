// Size-prefixed frames over a socket, for servers and clients alike.
//
// Frames are slices of the buffer that they were read into. A buffer grows with the bytes that have
// arrived, never with the size that was announced, and an idle connection holds none. All that is sent in
// one turn leaves in one gathered write.
#pragma once

#include <memory>

#include "base/queue.h"
#include "rpc/memory_budget.h"
#include "runtime/loop.h"

namespace skidway::rpc {

// Each may destroy the connection.
class FrameHandler {
 public:
  virtual ~FrameHandler() = default;
  virtual void on_frame(Bytes frame) = 0;
  // `Failure::invalid` if the peer broke the framing. No event follows this one.
  virtual void on_closed(Error reason) = 0;
  virtual void on_all_sent() {}
};

class Connection final : runtime::SocketEvents {
 public:
  // `budget` may be null.
  Connection(runtime::Loop& loop, std::unique_ptr<runtime::Socket> socket, FrameHandler& handler,
             size_t largest_frame_bytes, MemoryBudget* budget);
  ~Connection() override;

  // The first four bytes of a frame are its size, which the caller has written.
  void send(runtime::Payload bytes);
  size_t unsent_bytes() const { return unsent_bytes_; }

  // `setting` is a literal that names the limit.
  void limit_frames(size_t largest_frame_bytes, const char* setting) {
    largest_frame_bytes_ = largest_frame_bytes;
    limit_setting_ = setting;
  }

  // While paused, nothing is read and no frame is delivered.
  void pause() { paused_ = true; }
  void resume();

 private:
  void on_readable() override;
  void on_writable() override;

  void receive();
  // These three return false if receiving cannot go on for now.
  bool deliver_frames(const bool& alive);
  bool read_once();
  bool make_room();
  void replace_buffer(Bytes buffer);
  void receive_later();
  void flush();
  Result<bool> write_once();
  void close(Error reason);

  runtime::Loop& loop_;
  std::unique_ptr<runtime::Socket> socket_;
  FrameHandler& handler_;
  size_t largest_frame_bytes_;
  const char* limit_setting_ = "socket.request.max.bytes";
  MemoryBudget* budget_;

  Bytes buffer_;
  size_t parsed_ = 0;
  size_t filled_ = 0;
  size_t next_read_bytes_;
  int64_t charged_bytes_ = 0;
  bool readable_ = false;
  bool paused_ = false;
  bool receiving_ = false;
  runtime::Timer budget_wait_;

  Queue<runtime::Payload::Part> unsent_;
  size_t unsent_bytes_ = 0;
  bool flush_due_ = false;
  bool blocked_ = false;

  runtime::Lifetime lifetime_;
};

}  // namespace skidway::rpc
