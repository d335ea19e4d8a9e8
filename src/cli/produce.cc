#include <fcntl.h>
#include <poll.h>
#include <unistd.h>

#include <cerrno>

#include "cli/output.h"
#include "cli/producer.h"
#include "linux/descriptor.h"

namespace skidway::cli {
namespace {

using runtime::Task;

constexpr size_t chunk_bytes = 1 << 20;
constexpr size_t longest_line_bytes = 64 << 20;

bool input_ready(int timeout_ms) {
  pollfd input{STDIN_FILENO, POLLIN, 0};
  return ::poll(&input, 1, timeout_ms) > 0;
}

// Cuts standard input into chunks of whole lines. A typed line is a chunk at once; a file comes in large
// ones.
class Input {
 public:
  // A larger pipe lets its writer go on while a chunk is being sent. It may well be no pipe.
  Input() { ::fcntl(STDIN_FILENO, F_SETPIPE_SZ, chunk_bytes); }

  // Blocks. Empty at the end.
  Result<Bytes> next() {
    size_t whole = 0;
    while (!ended_ && (whole == 0 || (pending_.size() < chunk_bytes && input_ready(0)))) {
      if (pending_.size() > longest_line_bytes) {
        return fail(Failure::invalid, "a line is longer than {} MiB", longest_line_bytes >> 20);
      }
      input_ready(-1);
      const ssize_t count = ::read(STDIN_FILENO, buffer_.mutable_data(), buffer_.size());
      if (count < 0 && (errno == EINTR || errno == EAGAIN)) continue;
      if (count < 0) return linux::system_error(errno, "read", "standard input");
      const std::string_view text = buffer_.text().substr(0, count);
      if (const size_t end = text.rfind('\n'); end != std::string_view::npos)
        whole = pending_.size() + end + 1;
      pending_ += text;
      ended_ = count == 0;
    }
    if (ended_) whole = pending_.size();
    Bytes lines = Bytes::copy_of(std::string_view(pending_).substr(0, whole));
    pending_.erase(0, whole);
    return lines;
  }

 private:
  Bytes buffer_ = Bytes::uninitialized(chunk_bytes);
  std::string pending_;
  bool ended_ = false;
};

// Stops at the first bad line.
Result<> queue_lines(Bytes lines, const ProduceOptions& options, Producer& producer, int64_t& line_number) {
  while (!lines.empty()) {
    Bytes line = lines.slice(0, std::min(lines.text().find('\n'), lines.size()));
    lines = lines.slice(std::min(line.size() + 1, lines.size()));
    if (line.text().ends_with('\r')) line = line.slice(0, line.size() - 1);
    ++line_number;
    if (!options.key_separator) {
      producer.queue(options.partition, std::nullopt, line);
      continue;
    }
    const size_t key_size = line.text().find(*options.key_separator);
    if (key_size == std::string_view::npos) {
      return fail(Failure::invalid, "line {} has no '{}' between a key and a value", line_number,
                  *options.key_separator);
    }
    producer.queue(options.partition, line.slice(0, key_size),
                   line.slice(key_size + options.key_separator->size()));
  }
  return {};
}

Task<Result<>> send_input(runtime::Loop& loop, ProduceOptions options, Producer& producer) {
  Input input;
  const auto read = [&input] { return input.next(); };
  int64_t line_number = 0;
  while (true) {
    const Result<Bytes> lines = co_await runtime::in_pool(loop, read);
    if (!lines) co_return std::unexpected(lines.error());
    if (lines->empty()) co_return Result<>{};
    const Result<> queued = queue_lines(*lines, options, producer, line_number);
    const Result<> flushed = co_await producer.flush();
    if (!flushed) co_return flushed;
    if (!queued) co_return queued;
  }
}

Task<Result<>> run(Brokers& brokers, ToolOptions tool, ProduceOptions options) {
  Result<Topic> topic = co_await brokers.existing_topic(tool.topic, true);
  if (!topic) co_return std::unexpected(topic.error());
  if (Result<> exists = check_partition(*topic, options.partition); !exists) co_return exists;
  if (::isatty(STDIN_FILENO) != 0) std::fputs("Each line is sent as a record. End with Ctrl-D.\n", stderr);

  Producer producer(brokers, std::move(*topic), *protocol::parse_compression(options.compression),
                    Millis(options.timeout_ms));
  const Result<> sent = co_await send_input(brokers.loop(), options, producer);
  if (!sent) {
    co_return fail(sent.error().kind, "{}. Records acknowledged: {}", sent.error().message,
                   producer.acknowledged());
  }
  if (!tool.json) co_return sent;
  co_return print(Json::object({{"topic", tool.topic}, {"records", producer.acknowledged()}}).line());
}

}  // namespace

Result<> produce(const ToolOptions& tool, const ProduceOptions& options) {
  return with_brokers(tool, [&](Brokers& brokers) { return run(brokers, tool, options); });
}

}  // namespace skidway::cli
