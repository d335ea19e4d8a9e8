// The floor under the benchmarks: one thread that does only the system calls and checksums that a workload
// needs, and speaks just enough of Kafka's protocol for the same client to drive it. It has one topic, of any
// name. A leader pushes each Produce request to its followers, and answers when all of them have.
//
//   bench_floor FOLDER PARTITIONS PORT [FOLLOWER_PORT]...

#include <arpa/inet.h>
#include <netinet/tcp.h>
#include <sys/epoll.h>
#include <sys/socket.h>

#include <array>
#include <chrono>
#include <deque>
#include <utility>

#include "partition.h"
#include "wire.h"

namespace skidway::bench {
namespace {

using Clock = std::chrono::steady_clock;

// Each is served in one version.
constexpr int16_t produce_key = 0, fetch_key = 1, metadata_key = 3, versions_key = 18, producer_id_key = 22;
constexpr std::array<std::pair<int16_t, int16_t>, 5> versions{
    {{produce_key, 3}, {fetch_key, 4}, {metadata_key, 4}, {versions_key, 0}, {producer_id_key, 0}}};
constexpr int16_t no_error = 0, unsupported_version = 35, null_string = -1;
constexpr int32_t no_throttle = 0, node_id = 1;
constexpr int64_t no_time = -1;

struct Fetch {
  struct Wanted {
    int32_t partition;
    int64_t offset;
    int32_t limit;
  };
  int32_t correlation_id = 0;
  Clock::time_point deadline;
  std::vector<Wanted> wanted;  // Empty while no fetch waits.
};

// Never freed, since a floor serves one run.
struct Connection {
  int socket;
  bool to_follower = false;
  std::vector<uint8_t> in = std::vector<uint8_t>(4096);
  size_t filled = 0;
  Output out;
  Fetch fetch;
  uint64_t answers = 0;
};

struct Append {
  Connection* from;
  int32_t correlation_id;
  int32_t partition;
  int64_t offset;
  int64_t end_offset;
};

sockaddr_in loopback(int port) { return {AF_INET, htons(port), {htonl(INADDR_LOOPBACK)}}; }

class Floor {
 public:
  Floor(const std::string& folder, int partitions, int port) : port_(port) {
    for (int index = 0; index < partitions; ++index)
      partitions_.emplace_back(folder + "/" + std::to_string(index));
    const sockaddr_in address = loopback(port);
    // Connections of the port's last user may still linger.
    const int reuse = 1;
    require(setsockopt(listener_, SOL_SOCKET, SO_REUSEADDR, &reuse, sizeof reuse), "setsockopt");
    require(bind(listener_, reinterpret_cast<const sockaddr*>(&address), sizeof address), "bind");
    require(listen(listener_, SOMAXCONN), "listen");
    watch(listener_, nullptr);
  }

  void add_follower(int port) {
    const int socket = require(::socket(AF_INET, SOCK_STREAM, 0), "socket");
    const sockaddr_in address = loopback(port);
    require(connect(socket, reinterpret_cast<const sockaddr*>(&address), sizeof address), "connect");
    followers_.push_back(&adopt(socket));
    followers_.back()->to_follower = true;
  }

  [[noreturn]] void run() {
    std::array<epoll_event, 256> events{};
    while (true) {
      const int count = epoll_wait(epoll_, events.data(), events.size(), fetching_.empty() ? -1 : 20);
      for (const epoll_event& event : std::span(events).first(std::max(count, 0))) {
        if (event.data.ptr == nullptr) {
          adopt(require(accept(listener_, nullptr, nullptr), "accept"));
        } else {
          receive(*static_cast<Connection*>(event.data.ptr));
        }
      }
      commit();
      const Clock::time_point now = Clock::now();
      std::erase_if(fetching_, [&](Connection* connection) { return answer_fetch(*connection, now); });
      for (Connection* connection : sending_) {
        std::vector<uint8_t>& bytes = connection->out.bytes;
        send(connection->socket, bytes.data(), bytes.size(), MSG_NOSIGNAL);
        bytes.clear();
      }
      sending_.clear();
    }
  }

 private:
  void watch(int socket, Connection* connection) const {
    epoll_event event{EPOLLIN, {connection}};
    require(epoll_ctl(epoll_, EPOLL_CTL_ADD, socket, &event), "epoll_ctl");
  }

  Connection& adopt(int socket) {
    const int on = 1;
    require(setsockopt(socket, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on), "setsockopt");
    watch(socket, &connections_.emplace_back(Connection{socket}));
    return connections_.back();
  }

  Output& output_of(Connection& connection) {
    if (connection.out.bytes.empty()) sending_.push_back(&connection);
    return connection.out;
  }

  void receive(Connection& connection) {
    std::vector<uint8_t>& in = connection.in;
    const ssize_t count = read(connection.socket, &in[connection.filled], in.size() - connection.filled);
    if (count <= 0) {
      close(std::exchange(connection.socket, -1));
      return;
    }
    Input unread{std::span(in).first(connection.filled + count)};
    const bool was_full = unread.rest.size() == in.size();
    while (unread.rest.size() >= 4) {
      const size_t size = 4 + load_big_endian<uint32_t>(unread.rest.data());
      if (unread.rest.size() < size) break;
      const std::span<uint8_t> frame = unread.take(size);
      if (connection.to_follower) {
        ++connection.answers;
      } else {
        serve(connection, frame);
      }
    }
    connection.filled = unread.rest.size();
    std::memmove(in.data(), unread.rest.data(), connection.filled);
    if (was_full && (in.size() < (256 << 10) || connection.filled == in.size())) in.resize(in.size() * 2);
  }

  void serve(Connection& connection, std::span<uint8_t> frame) {
    Input in{frame.subspan(4)};
    const auto key = in.get<int16_t>();
    const auto version = in.get<int16_t>();
    const auto correlation_id = in.get<int32_t>();
    in.get_string();  // The client's id.
    if (key == produce_key) {
      for (Connection* follower : followers_) output_of(*follower).put_bytes(frame);
      return append(connection, correlation_id, in);
    }
    if (key == fetch_key) return park_fetch(connection, correlation_id, in);
    Output& out = output_of(connection);
    out.put_response(correlation_id, [&] {
      if (key == metadata_key) return describe(in, out);
      if (key == producer_id_key) return out.put(no_throttle, no_error, next_producer_id_++, int16_t{0});
      if (key != versions_key) errx(1, "the floor does not serve API %d", key);
      out.put(version == 0 ? no_error : unsupported_version, static_cast<int32_t>(versions.size()));
      for (const auto& [api, only] : versions) out.put(api, only, only);
    });
  }

  void describe(Input& in, Output& out) {
    if (in.get<int32_t>() > 0) topic_ = in.get_string();
    out.put(no_throttle, 1, node_id, "127.0.0.1", port_, null_string, "floor", node_id,
            topic_.empty() ? 0 : 1);
    if (topic_.empty()) return;
    const auto count = static_cast<int32_t>(partitions_.size());
    out.put(no_error, std::string_view(topic_), int8_t{0}, count);
    for (int32_t index = 0; index < count; ++index) out.put(no_error, index, node_id, 1, node_id, 1, node_id);
  }

  void append(Connection& connection, int32_t correlation_id, Input& in) {
    in.get_string();     // The transactional id.
    in.take(2 + 4 + 4);  // Acks, the timeout and the count of topics.
    in.get_string();
    if (in.get<int32_t>() != 1) errx(1, "the floor takes one partition per Produce request");
    const auto index = in.get<int32_t>();
    Partition& partition = partitions_.at(index);
    const int64_t offset = partition.end_offset();
    partition.append(in.take(in.get<int32_t>()));
    uncommitted_.push_back({&connection, correlation_id, index, offset, partition.end_offset()});
  }

  void commit() {
    uint64_t replicated = committed_ + uncommitted_.size();
    for (const Connection* follower : followers_) replicated = std::min(replicated, follower->answers);
    for (; committed_ < replicated; ++committed_, uncommitted_.pop_front()) {
      const Append& append = uncommitted_.front();
      partitions_[append.partition].committed = append.end_offset;
      Output& out = output_of(*append.from);
      out.put_response(append.correlation_id, [&] {
        out.put(1, std::string_view(topic_), 1, append.partition, no_error, append.offset, no_time,
                no_throttle);
      });
    }
  }

  void park_fetch(Connection& connection, int32_t correlation_id, Input& in) {
    in.take(4);  // The replica's id.
    connection.fetch.deadline = Clock::now() + std::chrono::milliseconds(in.get<int32_t>());
    in.take(4 + 4 + 1 + 4);  // The limits, the isolation level and the count of topics.
    in.get_string();
    connection.fetch.correlation_id = correlation_id;
    for (auto left = in.get<int32_t>(); left > 0; --left) {
      connection.fetch.wanted.push_back({in.get<int32_t>(), in.get<int64_t>(), in.get<int32_t>()});
    }
    fetching_.push_back(&connection);
  }

  bool answer_fetch(Connection& connection, Clock::time_point now) {
    std::vector<Fetch::Wanted>& wanted = connection.fetch.wanted;
    const auto has_news = [this](Fetch::Wanted each) {
      return partitions_[each.partition].committed > each.offset;
    };
    if (now < connection.fetch.deadline && std::ranges::none_of(wanted, has_news)) return false;
    Output& out = output_of(connection);
    out.put_response(connection.fetch.correlation_id, [&] {
      out.put(no_throttle, 1, std::string_view(topic_), static_cast<int32_t>(wanted.size()));
      for (const Fetch::Wanted& each : wanted) {
        const Partition& partition = partitions_[each.partition];
        out.put(each.partition, no_error, partition.committed, partition.committed, 0);
        partition.read(each.offset, each.limit, out);
      }
    });
    wanted.clear();
    return true;
  }

  int32_t port_;
  int epoll_ = require(epoll_create1(0), "epoll_create1");
  int listener_ = require(socket(AF_INET, SOCK_STREAM, 0), "socket");
  std::string topic_;
  std::vector<Partition> partitions_;
  std::deque<Connection> connections_;
  std::vector<Connection*> followers_, fetching_, sending_;
  std::deque<Append> uncommitted_;
  uint64_t committed_ = 0;
  int64_t next_producer_id_ = 0;
};

}  // namespace
}  // namespace skidway::bench

int main(int count, char** arguments) {
  if (count < 4) errx(2, "usage: bench_floor FOLDER PARTITIONS PORT [FOLLOWER_PORT]...");
  skidway::bench::Floor floor(arguments[1], std::stoi(arguments[2]), std::stoi(arguments[3]));
  for (int index = 4; index < count; ++index) floor.add_follower(std::stoi(arguments[index]));
  floor.run();
}
