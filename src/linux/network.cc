#include "linux/network.h"

#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/epoll.h>
#include <sys/sendfile.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <climits>
#include <list>

#include "linux/disk.h"
#include "linux/event_loop.h"

namespace skidway::linux {
namespace {

using SocketResult = Result<std::unique_ptr<runtime::Socket>>;

struct Address {
  sockaddr_storage storage{};
  socklen_t size = sizeof storage;

  sockaddr* get() { return reinterpret_cast<sockaddr*>(&storage); }
};

// IPv4 first, as Java orders them; for every interface, IPv6 first, since it serves both.
Result<std::vector<Address>> resolve(const Endpoint& endpoint) {
  const bool everywhere = endpoint.host.empty();
  const addrinfo hints{.ai_flags = AI_NUMERICSERV | AI_PASSIVE, .ai_socktype = SOCK_STREAM};
  addrinfo* found = nullptr;
  const int code = ::getaddrinfo(everywhere ? nullptr : endpoint.host.c_str(),
                                 std::to_string(endpoint.port).c_str(), &hints, &found);
  if (code != 0)
    return fail(Failure::not_found, "cannot resolve {}: {}", endpoint.host, ::gai_strerror(code));
  std::vector<Address> addresses;
  for (const addrinfo* entry = found; entry != nullptr; entry = entry->ai_next) {
    Address& address = addresses.emplace_back(Address{.size = entry->ai_addrlen});
    std::memcpy(&address.storage, entry->ai_addr, entry->ai_addrlen);
  }
  ::freeaddrinfo(found);
  std::ranges::stable_partition(addresses, [&](const Address& address) {
    return (address.storage.ss_family == AF_INET6) == everywhere;
  });
  return addresses;
}

Endpoint endpoint_of(int descriptor, decltype(::getsockname) ask) {
  Address address;
  std::array<char, NI_MAXHOST> host{};
  if (ask(descriptor, address.get(), &address.size) != 0) return {};
  ::getnameinfo(address.get(), address.size, host.data(), host.size(), nullptr, 0, NI_NUMERICHOST);
  std::string_view name = host.data();
  constexpr std::string_view mapped_ipv4 = "::ffff:";
  if (name.starts_with(mapped_ipv4) && name.contains('.')) name.remove_prefix(mapped_ipv4.size());
  // The port is in the same place in both families.
  return {std::string(name), ntohs(reinterpret_cast<sockaddr_in*>(address.get())->sin_port)};
}

void set_option(int descriptor, int level, int option, int value) {
  ::setsockopt(descriptor, level, option, &value, sizeof value);
}

Descriptor open_socket(const Address& address) {
  return Descriptor(::socket(address.storage.ss_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
}

class Socket final : public runtime::Socket, Watcher {
 public:
  explicit Socket(Descriptor descriptor) : descriptor_(std::move(descriptor)) {
    set_option(descriptor_.get(), IPPROTO_TCP, TCP_NODELAY, 1);
    set_option(descriptor_.get(), SOL_SOCKET, SO_KEEPALIVE, 1);
  }
  ~Socket() override {
    if (loop_ != nullptr) loop_->forget(*this);
  }

  void attach(runtime::Loop& loop, runtime::SocketEvents& events) override {
    loop_ = &static_cast<EventLoop&>(loop);
    events_ = &events;
    loop_->watch(descriptor_.get(), *this);
  }

  Result<size_t> read(std::span<uint8_t> into) override {
    const ssize_t count = ::recv(descriptor_.get(), into.data(), into.size(), 0);
    if (count == 0) return fail(Failure::closed, "the peer closed the connection");
    // The end of the stream came with these bytes, so epoll will not announce it again.
    if (count > 0 && peer_closed_) loop_->post(lifetime_.guard([this] { events_->on_readable(); }));
    return moved(count);
  }

  Result<size_t> write(std::span<const ByteSpan> parts, bool more) override {
    std::array<iovec, IOV_MAX> vectors;
    SKIDWAY_CHECK(parts.size() <= vectors.size(), "a gathered write fits one system call");
    size_t size = 0;
    for (size_t i = 0; i < parts.size(); ++i) {
      vectors[i] = {const_cast<uint8_t*>(parts[i].data()), parts[i].size()};
      size += parts[i].size();
    }
    const int flags = MSG_NOSIGNAL | (more ? MSG_MORE : 0);

    const msghdr message{.msg_iov = vectors.data(), .msg_iovlen = parts.size()};
    const ssize_t count = parts.size() == 1 ? ::send(descriptor_.get(), parts[0].data(), size, flags)
                                            : ::sendmsg(descriptor_.get(), &message, flags);
    full_ = std::cmp_less(count, size);
    return moved(count);
  }

  Result<size_t> send_file(const runtime::FileSlice& slice) override {
    size_t sent = 0;
    // It may stop early with room left in the socket, and then no event would follow.
    while (sent < slice.size) {
      auto position = static_cast<off_t>(slice.position + sent);
      const ssize_t count =
          ::sendfile(descriptor_.get(), descriptor_of(*slice.file), &position, slice.size - sent);
      if (count == 0) return fail(Failure::closed, "the log was truncated under a response");
      const size_t part = SKIDWAY_TRY(moved(count));
      full_ = part == 0;
      if (full_) break;
      sent += part;
    }
    return sent;
  }

  Endpoint local() const override { return endpoint_of(descriptor_.get(), ::getsockname); }
  Endpoint remote() const override { return endpoint_of(descriptor_.get(), ::getpeername); }

 private:
  static Result<size_t> moved(ssize_t count) {
    if (count >= 0) return count;
    if (errno == EAGAIN) return 0;
    return fail(Failure::closed, "{}", system_error(errno, "use", "the connection").error().message);
  }

  void on_events(uint32_t events) override {
    if ((events & (EPOLLRDHUP | EPOLLHUP | EPOLLERR)) != 0) peer_closed_ = true;
    // Nearly every event also says that there is room, which matters only after a write has found none.
    if ((events & EPOLLOUT) != 0 && std::exchange(full_, false)) {
      const auto alive = lifetime_.watch();
      events_->on_writable();
      if (!*alive) return;
    }
    if ((events & EPOLLIN) != 0 || peer_closed_) events_->on_readable();
  }

  Descriptor descriptor_;
  EventLoop* loop_ = nullptr;
  runtime::SocketEvents* events_ = nullptr;
  bool peer_closed_ = false;
  bool full_ = false;

  runtime::Lifetime lifetime_;
};

class Listener final : public runtime::Listener, Watcher {
 public:
  Listener(EventLoop& loop, Descriptor descriptor,
           runtime::Callback<std::unique_ptr<runtime::Socket>> on_accept)
      : loop_(loop), descriptor_(std::move(descriptor)), on_accept_(std::move(on_accept)), retry_(loop) {
    loop_.watch(descriptor_.get(), *this);
  }
  ~Listener() override { loop_.forget(*this); }

  uint16_t port() const override { return endpoint_of(descriptor_.get(), ::getsockname).port; }

 private:
  void on_events(uint32_t /*events*/) override {
    while (true) {
      Descriptor accepted(::accept4(descriptor_.get(), nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC));
      if (accepted.valid()) {
        on_accept_(std::make_unique<Socket>(std::move(accepted)));
      } else if (errno == EAGAIN) {
        return;
      } else if (errno != ECONNABORTED) {
        loop_.logger("network").warning("{}", system_error(errno, "accept", "a connection").error().message);
        return retry_.start(1s, [this] { on_events(0); });
      }
    }
  }

  EventLoop& loop_;
  Descriptor descriptor_;
  runtime::Callback<std::unique_ptr<runtime::Socket>> on_accept_;
  runtime::Timer retry_;
};

// Tries a host's addresses in turn. It lives in its network's list until it has an answer.
class Dial final : Watcher {
 public:
  Dial(EventLoop& loop, std::list<Dial>& dials, Endpoint endpoint, runtime::Callback<SocketResult> done)
      : loop_(loop), dials_(dials), endpoint_(std::move(endpoint)), done_(std::move(done)) {
    loop_.compute([endpoint = endpoint_] { return resolve(endpoint); },
                  [this](Result<std::vector<Address>> addresses) {
                    if (!addresses) return finish(std::unexpected(addresses.error()));
                    addresses_ = std::move(*addresses);
                    try_next(0);
                  });
  }

 private:
  void try_next(int last_error) {
    if (first_error_ == 0) first_error_ = last_error;
    if (tried_ == addresses_.size())
      return finish(system_error(first_error_, "connect to", endpoint_.to_string()));
    Address& address = addresses_[tried_++];
    descriptor_ = open_socket(address);
    if (!descriptor_.valid()) return try_next(errno);
    if (::connect(descriptor_.get(), address.get(), address.size) != 0 && errno != EINPROGRESS) {
      return try_next(errno);
    }
    loop_.watch(descriptor_.get(), *this);
  }

  void on_events(uint32_t /*events*/) override {
    int error = 0;
    socklen_t size = sizeof error;
    ::getsockopt(descriptor_.get(), SOL_SOCKET, SO_ERROR, &error, &size);
    loop_.unwatch(descriptor_.get());
    if (error != 0) return try_next(error);
    finish(std::make_unique<Socket>(std::move(descriptor_)));
  }

  void finish(SocketResult result) {
    runtime::Callback<SocketResult> done = std::move(done_);
    dials_.erase(std::ranges::find(dials_, this, [](Dial& dial) { return &dial; }));
    done(std::move(result));
  }

  EventLoop& loop_;
  std::list<Dial>& dials_;
  Endpoint endpoint_;
  runtime::Callback<SocketResult> done_;
  std::vector<Address> addresses_;
  size_t tried_ = 0;
  int first_error_ = 0;
  Descriptor descriptor_;
};

class Network final : public runtime::Network {
 public:
  explicit Network(EventLoop& loop) : loop_(loop) {}

  Result<std::unique_ptr<runtime::Listener>> listen(
      const Endpoint& endpoint, runtime::Callback<std::unique_ptr<runtime::Socket>> on_accept) override {
    for (Address& address : SKIDWAY_TRY(resolve(endpoint))) {
      Descriptor descriptor = open_socket(address);
      if (!descriptor.valid()) continue;  // The machine lacks this family.
      set_option(descriptor.get(), SOL_SOCKET, SO_REUSEADDR, 1);
      if (address.storage.ss_family == AF_INET6) set_option(descriptor.get(), IPPROTO_IPV6, IPV6_V6ONLY, 0);
      if (::bind(descriptor.get(), address.get(), address.size) != 0 ||
          ::listen(descriptor.get(), SOMAXCONN) != 0) {
        return system_error(errno, "listen on", endpoint.to_string());
      }
      return std::make_unique<Listener>(loop_, std::move(descriptor), std::move(on_accept));
    }
    return system_error(errno, "listen on", endpoint.to_string());
  }

  void dial(const Endpoint& endpoint, runtime::Callback<SocketResult> done) override {
    dials_.emplace_back(loop_, dials_, endpoint, std::move(done));
  }

  std::string host_name() override {
    std::array<char, HOST_NAME_MAX + 1> name{};
    ::gethostname(name.data(), HOST_NAME_MAX);
    return name.data();
  }

 private:
  EventLoop& loop_;
  std::list<Dial> dials_;
};

}  // namespace

std::unique_ptr<runtime::Network> make_network(EventLoop& loop) { return std::make_unique<Network>(loop); }

}  // namespace skidway::linux
