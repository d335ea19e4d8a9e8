#include "security/tls_socket.h"

#include <openssl/err.h>
#include <openssl/ssl.h>
#include <openssl/x509v3.h>

#include <algorithm>

#include "runtime/loop.h"
#include "security/openssl.h"
#include "security/tls_context.h"

namespace skidway::security {
namespace {

constexpr size_t record_bytes = SSL3_RT_MAX_PLAIN_LENGTH;
// What one system call moves. With the records' overhead it fits a buffer that stays in the cache.
constexpr size_t batch_bytes = 7 * record_bytes;
constexpr size_t buffer_bytes = batch_bytes + record_bytes / 2;
// Only a peer that provokes alerts and never reads them gets this far.
constexpr size_t most_unsent_bytes = 8 * batch_bytes;
// So that a stream of records without contents cannot keep the loop to itself.
constexpr int receives_per_call = 16;

class TlsSocket final : public runtime::Socket, runtime::SocketEvents {
 public:
  // A server has `on_handshake`, and a client `host`.
  TlsSocket(std::unique_ptr<Socket> inner, std::shared_ptr<const TlsContext> context,
            OnHandshake on_handshake, std::string host)
      : inner_(std::move(inner)),
        context_(std::move(context)),
        on_handshake_(std::move(on_handshake)),
        host_(std::move(host)) {}

  ~TlsSocket() override {
    if (!established_ || failure_ || full_) return;
    SSL_shutdown(ssl_.get());
    ERR_clear_error();
    flush();
  }

  void attach(runtime::Loop& loop, SocketEvents& events) override {
    loop_ = &loop;
    events_ = &events;
    inner_->attach(loop, *this);
  }

  Result<size_t> read(std::span<uint8_t> into) override {
    size_t filled = 0;
    receives_left_ = receives_per_call;
    ERR_clear_error();
    while (established_ && !failure_ && filled < into.size() && has_input()) {
      size_t count = 0;
      if (SSL_read_ex(ssl_.get(), into.data() + filled, into.size() - filled, &count) != 1) {
        note_stop();
        break;
      }
      filled += count;
    }
    flush();
    answered_ |= filled > 0;
    if (!failure_) return filled;
    // In TLS 1.3 a client hears of that only after its handshake, and a reset can overtake the alert.
    if (!is_server() && established_ && !answered_ && failure_->kind == Failure::closed)
      return fail(Failure::closed, "{}, perhaps for want of an acceptable client certificate",
                  failure_->message);
    if (filled == 0) return std::unexpected(*failure_);
    wake_reader();
    return filled;
  }

  Result<size_t> write(std::span<const ByteSpan> parts, bool more) override {
    if (!may_write()) return taken(0, true);
    size_t count = 0;
    for (ByteSpan part : parts) {
      if (!part.empty() && std::exchange(withheld_, false)) {
        part = part.subspan(1);
        ++count;
      }
      while (!part.empty()) {
        if (full_ || failure_) return taken(count, true);
        const size_t size = add_to_record(part);
        part = part.subspan(size);
        count += size;
      }
    }
    if (!more) send_plain();
    return taken(count, false);
  }

  // The range is in the page cache, as it must be for sendfile.
  Result<size_t> send_file(const runtime::FileSlice& slice) override {
    if (!may_write()) return taken(0, true);
    size_t count = std::exchange(withheld_, false) ? 1 : 0;
    do {
      const size_t size = std::min(slice.size - count, batch_bytes - plain_.size());
      plain_.reserve(plain_.size() + size);
      const size_t read = SKIDWAY_TRY(slice.file->read(slice.position + count, {plain_.extend(size), size}));
      if (read != size || slice.stale())
        return fail(Failure::closed, "the log was truncated under a response");
      count += size;
      send_plain();
    } while (count < slice.size && !full_ && !failure_);
    return taken(count, count < slice.size);
  }

  Endpoint local() const override { return inner_->local(); }
  Endpoint remote() const override { return inner_->remote(); }

 private:
  bool is_server() const { return on_handshake_ != nullptr; }

  void on_readable() override {
    readable_ = true;
    if (!established_) {
      shake_hands();
      if (!wake_writer()) return;
    }
    events_->on_readable();
  }

  void on_writable() override {
    full_ = false;
    flush();
    if (wake_writer() && failure_) events_->on_readable();
  }

  // False if that has destroyed the socket.
  bool wake_writer() {
    if (!established_ || full_ || failure_ || !std::exchange(writer_waits_, false)) return true;
    const auto alive = lifetime_.watch();
    events_->on_writable();
    return *alive;
  }

  void wake_reader() {
    loop_->post(lifetime_.guard([this] { on_readable(); }));
  }

  // The handshake

  void shake_hands() {
    receives_left_ = receives_per_call;
    // A connection that says nothing costs nothing.
    if (failure_ || (!ssl_ && is_server() && !receive())) return;
    ERR_clear_error();
    if (!ssl_) set_up();
    if (failure_) return;
    if (SSL_do_handshake(ssl_.get()) == 1) {
      finish_handshake();
    } else {
      note_stop();
    }
    flush();
  }

  void set_up() {
    ssl_.reset(SSL_new(context_->openssl.get()));
    BIO* bio = BIO_new(bio_method());
    SKIDWAY_CHECK(ssl_ && bio != nullptr, "there is memory for a connection");
    BIO_set_data(bio, this);
    BIO_set_init(bio, 1);
    SSL_set_bio(ssl_.get(), bio, bio);
    X509_VERIFY_PARAM* checks = SSL_get0_param(ssl_.get());
    X509_VERIFY_PARAM_set_time(checks, loop_->wall_time_ms() / 1000);
    if (is_server()) {
      SSL_set_accept_state(ssl_.get());
      constexpr int modes[] = {SSL_VERIFY_PEER | SSL_VERIFY_FAIL_IF_NO_PEER_CERT, SSL_VERIFY_PEER,
                               SSL_VERIFY_NONE};
      return SSL_set_verify(ssl_.get(), modes[std::to_underlying(context_->client_auth)], nullptr);
    }
    SSL_set_connect_state(ssl_.get());
    SSL_set_verify(ssl_.get(), SSL_VERIFY_PEER, nullptr);
    const Owned<ASN1_OCTET_STRING, ASN1_OCTET_STRING_free> address(a2i_IPADDRESS(host_.c_str()));
    if (!address) SSL_set_tlsext_host_name(ssl_.get(), host_.c_str());
    // An empty name would turn the check off.
    if (context_->checks_host_names && (host_.empty() || SSL_set1_host(ssl_.get(), host_.c_str()) != 1))
      failure_ = {Failure::invalid, "no certificate can be checked against that host name"};
    ERR_clear_error();
  }

  void finish_handshake() {
    if (is_server()) {
      const X509* shown = SSL_get0_peer_certificate(ssl_.get());
      Result<> accepted =
          on_handshake_(shown != nullptr ? std::optional(Certificate::of(*shown).subject) : std::nullopt);
      if (!accepted) failure_ = std::move(accepted.error());
    }
    established_ = !failure_;
  }

  // After a call to OpenSSL that has not succeeded.
  void note_stop() {
    const int error = SSL_get_error(ssl_.get(), 0);
    if (error == SSL_ERROR_WANT_READ) return;
    std::string reason = take_openssl_error();
    if (failure_) return;
    if (error == SSL_ERROR_ZERO_RETURN) {
      failure_ = {Failure::closed, "the peer closed the connection"};
      return;
    }
    if (const long verdict = SSL_get_verify_result(ssl_.get()); verdict != X509_V_OK) {
      reason =
          verdict == X509_V_ERR_HOSTNAME_MISMATCH || verdict == X509_V_ERR_IP_ADDRESS_MISMATCH
              ? fmt::format(
                    "its certificate is not for the host name {} (see "
                    "ssl.endpoint.identification.algorithm)",
                    host_)
              : fmt::format("its certificate is not trusted: {}", X509_verify_cert_error_string(verdict));
    }
    failure_ = {Failure::invalid,
                fmt::format("{} failed: {}", established_ ? "TLS" : "the TLS handshake", reason)};
  }

  // Receiving

  bool has_input() const { return !received_.empty() || readable_ || SSL_pending(ssl_.get()) > 0; }

  // Whether there are bytes for OpenSSL. Its own reading ahead would move all that waits for each record.
  bool receive() {
    if (!received_.empty()) return true;
    if (!readable_ || failure_) return false;
    if (receives_left_-- == 0) {
      wake_reader();
      return false;
    }
    const Bytes buffer = Bytes::uninitialized(established_ ? buffer_bytes : 4096);
    Result<size_t> count = inner_->read({buffer.mutable_data(), buffer.size()});
    if (!count) {
      failure_ = std::move(count.error());
      if (!heard_ && !is_server())
        failure_->message += " at the start of the TLS handshake; that listener may not have TLS";
      return false;
    }
    readable_ = *count == buffer.size();
    if (*count == 0) return false;
    if (!std::exchange(heard_, true) && buffer.data()[0] != SSL3_RT_HANDSHAKE &&
        buffer.data()[0] != SSL3_RT_ALERT) {
      failure_ = {Failure::invalid, "it does not speak TLS: check the client's security.protocol and port"};
      return false;
    }
    received_ = buffer.slice(0, *count);
    return true;
  }

  size_t take_received(char* into, size_t room) {
    const size_t size = std::min(room, received_.size() - consumed_);
    std::memcpy(into, received_.data() + consumed_, size);
    consumed_ += size;
    if (consumed_ == received_.size()) {
      received_ = {};
      consumed_ = 0;
    }
    return size;
  }

  // Sending

  bool may_write() {
    if (!established_) shake_hands();
    return established_ && !full_ && !failure_;
  }

  // What a write reports. The last byte is withheld until all has left, or the writer might close too early.
  Result<size_t> taken(size_t count, bool more_was_offered) {
    if (failure_) return std::unexpected(*failure_);
    writer_waits_ = full_ || more_was_offered;
    if (!full_ || more_was_offered) return count;
    withheld_ = true;
    return count - 1;
  }

  // Small parts share a record, and whole records of a large one are not copied first.
  size_t add_to_record(ByteSpan part) {
    const size_t size = std::min(part.size(), record_bytes - plain_.size());
    if (size == record_bytes) {
      seal(part.first(size));
    } else {
      plain_.append(part.first(size));
      if (plain_.size() == record_bytes) seal(plain_.take().span());
    }
    if (sealed_.size() >= batch_bytes) flush();
    return size;
  }

  void seal(ByteSpan bytes) {
    if (bytes.empty() || failure_) return;
    if (bytes.size() >= record_bytes) sealed_.reserve(buffer_bytes);
    size_t count = 0;
    if (SSL_write_ex(ssl_.get(), bytes.data(), bytes.size(), &count) == 1) return;
    failure_ = {Failure::closed, fmt::format("TLS failed: {}", take_openssl_error())};
  }

  void send_plain() {
    seal(plain_.take().span());
    flush();
  }

  void flush() {
    if (full_ || sealed_.empty()) return;
    const ByteSpan unsent = sealed_.span().subspan(sent_);
    Result<size_t> count = inner_->write({&unsent, 1}, false);
    // A client goes on to read, since an alert may say why the server has closed the connection.
    if (!count && !failure_ && is_server()) failure_ = std::move(count.error());
    sent_ += count.value_or(0);
    full_ = sent_ < sealed_.size();
    if (full_) return;
    sealed_ = {};
    sent_ = 0;
  }

  static const BIO_METHOD* bio_method() {
    static const BIO_METHOD* const method = [] {
      BIO_METHOD* made = BIO_meth_new(BIO_TYPE_SOURCE_SINK, "skidway");
      BIO_meth_set_read_ex(made, [](BIO* bio, char* into, size_t room, size_t* count) {
        auto& self = *static_cast<TlsSocket*>(BIO_get_data(bio));
        BIO_clear_retry_flags(bio);
        *count = self.receive() ? self.take_received(into, room) : 0;
        if (*count == 0 && !self.failure_) BIO_set_retry_read(bio);
        return *count > 0 ? 1 : 0;
      });
      BIO_meth_set_write_ex(made, [](BIO* bio, const char* bytes, size_t size, size_t* count) {
        auto& self = *static_cast<TlsSocket*>(BIO_get_data(bio));
        *count = self.sealed_.size() < most_unsent_bytes ? size : 0;
        self.sealed_.append(as_bytes({bytes, *count}));
        return *count > 0 ? 1 : 0;
      });
      BIO_meth_set_ctrl(made,
                        [](BIO*, int command, long, void*) { return command == BIO_CTRL_FLUSH ? 1L : 0L; });
      return made;
    }();
    return method;
  }

  std::unique_ptr<Socket> inner_;
  std::shared_ptr<const TlsContext> context_;
  OnHandshake on_handshake_;
  std::string host_;
  runtime::Loop* loop_ = nullptr;
  SocketEvents* events_ = nullptr;
  Owned<SSL, SSL_free> ssl_;
  bool established_ = false;
  std::optional<Error> failure_;

  Bytes received_;
  size_t consumed_ = 0;
  int receives_left_ = 0;
  bool readable_ = false;
  bool heard_ = false;     // Any byte at all.
  bool answered_ = false;  // Any byte within TLS.

  ByteBuffer plain_;   // The start of a record, while more is promised.
  ByteBuffer sealed_;  // Records, of which `sent_` bytes have left.
  size_t sent_ = 0;
  bool full_ = false;
  bool withheld_ = false;
  bool writer_waits_ = false;

  runtime::Lifetime lifetime_;
};

}  // namespace

std::unique_ptr<runtime::Socket> accept_tls(std::unique_ptr<runtime::Socket> socket,
                                            std::shared_ptr<const TlsContext> context,
                                            OnHandshake on_handshake) {
  return std::make_unique<TlsSocket>(std::move(socket), std::move(context), std::move(on_handshake), "");
}

std::unique_ptr<runtime::Socket> connect_tls(std::unique_ptr<runtime::Socket> socket,
                                             std::shared_ptr<const TlsContext> context, std::string host) {
  return std::make_unique<TlsSocket>(std::move(socket), std::move(context), nullptr, std::move(host));
}

}  // namespace skidway::security
