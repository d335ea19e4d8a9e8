#include "rpc/connection.h"

#include <algorithm>
#include <array>

#include "base/big_endian.h"
#include "protocol/api_key.h"

namespace skidway::rpc {
namespace {

constexpr size_t size_field = sizeof(int32_t);
constexpr size_t smallest_read = 1000;
constexpr size_t largest_read = size_t{256} * 1024;
// A buffer is at most this many times what has arrived, which spares a large frame repeated copies.
constexpr size_t growth = 16;
// So that one busy connection does not keep the others of its loop waiting.
constexpr int reads_per_turn = 4;

// Followers' fetches are what frees the budget, and commits must go on as well.
bool may_wait(ByteSpan frame_so_far) {
  if (frame_so_far.size() < size_field + sizeof(int16_t)) return false;
  const protocol::ApiKey key{load_big_endian<int16_t>(frame_so_far.data() + size_field)};
  return key != protocol::ApiKey::fetch && key != protocol::ApiKey::offset_commit;
}

std::string explain_size(int32_t size, const char* setting, size_t limit) {
  constexpr int32_t tls_handshake_record = 0x1603;
  if (size >> 16 == tls_handshake_record)
    return "it speaks TLS, and this listener does not: check the client's security.protocol and port";
  return fmt::format(
      "it announced a frame of {} bytes, and the limit ({}) is {}; it may be speaking another protocol, such "
      "as "
      "HTTP",
      size, setting, limit);
}

}  // namespace

Connection::Connection(runtime::Loop& loop, std::unique_ptr<runtime::Socket> socket, FrameHandler& handler,
                       size_t largest_frame_bytes, MemoryBudget* budget)
    : loop_(loop),
      socket_(std::move(socket)),
      handler_(handler),
      largest_frame_bytes_(largest_frame_bytes),
      budget_(budget),
      next_read_bytes_(smallest_read),
      budget_wait_(loop) {
  socket_->attach(loop, *this);
}

Connection::~Connection() { replace_buffer({}); }

void Connection::resume() {
  if (std::exchange(paused_, false) && !receiving_ && (readable_ || parsed_ < filled_)) receive_later();
}

void Connection::receive_later() {
  loop_.post(lifetime_.guard([this] { receive(); }));
}

void Connection::on_readable() {
  readable_ = true;
  receive();
}

void Connection::receive() {
  if (paused_ || !socket_) return;
  const auto alive = lifetime_.watch();
  receiving_ = true;
  for (int reads = 0; deliver_frames(*alive) && readable_; ++reads) {
    if (reads == reads_per_turn) {
      receive_later();
      break;
    }
    if (!make_room() || !read_once()) break;
  }
  if (*alive) receiving_ = false;
}

bool Connection::deliver_frames(const bool& alive) {
  while (filled_ - parsed_ >= size_field) {
    const auto size = load_big_endian<int32_t>(buffer_.data() + parsed_);
    if (size < 0 || static_cast<size_t>(size) > largest_frame_bytes_) {
      close({Failure::invalid, explain_size(size, limit_setting_, largest_frame_bytes_)});
      return false;
    }
    if (filled_ - parsed_ - size_field < static_cast<size_t>(size)) break;
    Bytes frame = buffer_.slice(parsed_ + size_field, size);
    parsed_ += size_field + size;
    handler_.on_frame(std::move(frame));
    if (!alive || paused_ || !socket_) return false;
  }
  if (parsed_ == filled_) replace_buffer({});
  return true;
}

bool Connection::make_room() {
  const size_t held = filled_ - parsed_;
  const size_t frame_bytes =
      size_field + (held < size_field ? 0 : load_big_endian<int32_t>(buffer_.data() + parsed_));
  const bool frame_fits = parsed_ + frame_bytes <= buffer_.size();
  if (frame_fits || (parsed_ == 0 && filled_ < buffer_.size())) return true;

  // A large frame that has been let in is read to its end, or the budget might never be given back.
  const bool large = frame_bytes > MemoryBudget::large_request_bytes;
  const bool let_in = charged_bytes_ > 0 && parsed_ == 0;
  const bool scarce = budget_ != nullptr && budget_->used_up();
  if (scarce && large && !let_in && may_wait(buffer_.span().subspan(parsed_, held))) {
    budget_wait_.start(5ms, [this] { receive(); });
    return false;
  }
  // The extra byte lets a read that takes the whole frame also show that the socket is empty.
  const size_t wanted = std::min(frame_bytes + 1, std::max(held * growth, next_read_bytes_));
  replace_buffer(Bytes::uninitialized(std::max(wanted, scarce ? smallest_read : next_read_bytes_)));
  if (budget_ != nullptr && large) budget_->take(charged_bytes_ = static_cast<int64_t>(buffer_.size()));
  return true;
}

void Connection::replace_buffer(Bytes buffer) {
  const size_t held = buffer.empty() ? 0 : filled_ - parsed_;
  std::copy_n(buffer_.data() + parsed_, held, buffer.mutable_data());
  buffer_ = std::move(buffer);
  parsed_ = 0;
  filled_ = held;
  if (budget_ != nullptr) budget_->take(-std::exchange(charged_bytes_, 0));
}

bool Connection::read_once() {
  const size_t room = buffer_.size() - filled_;
  Result<size_t> count = socket_->read({buffer_.mutable_data() + filled_, room});
  if (!count) {
    close(std::move(count.error()));
    return false;
  }
  filled_ += *count;
  readable_ = *count == room;
  // Follows the traffic: up at once, so that one read takes all that waits, and down slowly.
  const size_t fitting = std::max(2 * filled_, next_read_bytes_ - next_read_bytes_ / 16);
  next_read_bytes_ = std::clamp(fitting, smallest_read, largest_read);
  return true;
}

void Connection::send(runtime::Payload bytes) {
  if (!socket_) return;
  unsent_bytes_ += bytes.size();
  for (runtime::Payload::Part& part : bytes.parts()) unsent_.push_back(std::move(part));
  if (!blocked_ && !std::exchange(flush_due_, true)) loop_.defer(lifetime_.guard([this] { flush(); }));
}

void Connection::on_writable() {
  if (std::exchange(blocked_, false)) flush();
}

void Connection::flush() {
  flush_due_ = false;
  if (!socket_) return;
  while (!unsent_.empty()) {
    Result<bool> took_all = write_once();
    if (!took_all) return close(std::move(took_all.error()));
    blocked_ = !*took_all;
    if (blocked_) return;
  }
  handler_.on_all_sent();
}

Result<bool> Connection::write_once() {
  if (unsent_.front().in_file()) {
    runtime::FileSlice& slice = unsent_.front().slice;
    if (slice.stale()) return fail(Failure::closed, "the log was truncated under a response");
    const size_t sent = SKIDWAY_TRY(socket_->send_file(slice));
    unsent_bytes_ -= sent;
    slice.position += sent;
    slice.size -= sent;
    if (slice.size > 0) return false;
    unsent_.pop_front();
    return true;
  }
  std::array<ByteSpan, 32> parts;
  size_t count = 0;
  for (const runtime::Payload::Part& part : unsent_) {
    if (count == parts.size() || part.in_file()) break;
    parts[count++] = part.memory.span();
  }
  size_t sent = SKIDWAY_TRY(socket_->write(std::span(parts).first(count), count < unsent_.size()));
  unsent_bytes_ -= sent;
  for (; count > 0 && sent >= unsent_.front().size(); --count) {
    sent -= unsent_.front().size();
    unsent_.pop_front();
  }
  if (count > 0) unsent_.front().memory = unsent_.front().memory.slice(sent);
  return count == 0;
}

void Connection::close(Error reason) {
  socket_.reset();
  unsent_ = {};
  unsent_bytes_ = 0;
  replace_buffer({});
  handler_.on_closed(std::move(reason));
}

}  // namespace skidway::rpc
