#include <openssl/ec.h>
#include <openssl/x509.h>

#include <algorithm>

#include "guarded.h"
#include "protocol/messages/fetch_request.h"
#include "protocol/messages/produce_request.h"
#include "security/credentials.h"
#include "security/crypto.h"
#include "security/openssl.h"
#include "security/tls_context.h"

namespace skidway::security {
namespace {

struct Pem {
  std::string key, certificate;
};

Pem self_signed(const std::string& name, int64_t wall_time_ms) {
  const Owned<EVP_PKEY, EVP_PKEY_free> key(EVP_EC_gen("P-256"));
  const Owned<X509, X509_free> made(X509_new());
  X509_NAME* subject = X509_get_subject_name(made.get());
  X509_NAME_add_entry_by_txt(subject, "CN", MBSTRING_UTF8, octets(name), -1, -1, 0);
  X509_set_issuer_name(made.get(), subject);
  ASN1_TIME_set(X509_getm_notBefore(made.get()), wall_time_ms / 1000);
  ASN1_TIME_set(X509_getm_notAfter(made.get()), wall_time_ms / 1000 + 3600);
  X509_set_pubkey(made.get(), key.get());
  X509_sign(made.get(), key.get(), EVP_sha256());
  const auto block = [](std::string_view label, const std::string& der) {
    return fmt::format("-----BEGIN {0}----- {1} -----END {0}-----", label, to_base64(der));
  };
  return {block("EC PRIVATE KEY", to_der<i2d_PrivateKey>(key.get())),
          block("CERTIFICATE", to_der<i2d_X509>(made.get()))};
}

class Tls : public Guarded {
 protected:
  Tls() { meet("server", "required"); }

  void meet(const std::string& server_name, const std::string& client_auth, bool shows_certificate = true) {
    const Pem servers = self_signed(server_name, server_loop.wall_time_ms());
    const Pem clients = self_signed("ann", server_loop.wall_time_ms());
    const auto load = [&](const Pem& own, const Pem& other, bool serves) {
      const auto settings = listener_with("SSL", {{"ssl.keystore.key", own.key},
                                                  {"ssl.keystore.certificate.chain", own.certificate},
                                                  {"ssl.truststore.certificates", other.certificate},
                                                  {"ssl.client.auth", client_auth}});
      auto context =
          TlsContext::load(server_loop.disk(), settings, serves, server_loop.wall_time_ms()).value();
      if (serves) gate = make_gate(settings, context, nullptr);
      return context;
    };
    load(servers, clients, true);
    client_loop.network().set_credentials(
        make_credentials(client_loop, load(shows_certificate ? clients : Pem(), servers, false), nullptr));
  }

  std::string noise(size_t size) {
    std::string bytes(size, '\0');
    for (char& byte : bytes) byte = static_cast<char>(world.random().next());
    return bytes;
  }
  size_t any_size() { return 1 + world.random().below(uint64_t{1} << world.random().below(22)); }
};

TEST_F(Tls, ARequestCarriesTheSubjectOfTheClientsCertificate) { EXPECT_EQ(who_am_i(), "User:CN=ann"); }

TEST_F(Tls, WithoutACertificateAClientIsAnonymousOrRefused) {
  meet("server", "required", false);
  EXPECT_TRUE(who_am_i().contains("certificate"));
  EXPECT_EQ(world.times_logged("peer did not return a certificate"), 1);
  meet("server", "requested", false);
  EXPECT_EQ(who_am_i(), "User:ANONYMOUS");
}

TEST_F(Tls, ACertificateForAnotherHostIsRefusedAndLoggedOnce) {
  meet("another", "none");
  for (int i = 0; i < 3; ++i) EXPECT_TRUE(who_am_i().contains("not for the host name server"));
  EXPECT_EQ(world.times_logged("not for the host name server"), 1);
}

TEST_F(Tls, ACertificateThatHasExpiredSinceTheStartIsRefused) {
  world.run_for(2h);
  EXPECT_TRUE(who_am_i().contains("certificate has expired"));
}

TEST_F(Tls, RequestsOfAnySizeArriveWholeAndInOrder) {
  std::vector<protocol::ProduceRequest> sent(40);
  for (protocol::ProduceRequest& request : sent) {
    request.topic_data.emplace_back().partition_data.emplace_back().records =
        Bytes::copy_of(noise(any_size()));
    client.send(request, 60s, [](const auto& /*answer*/) {});
  }
  ASSERT_TRUE(world.run_until([&] { return requests.size() == sent.size(); }));
  for (size_t i = 0; i < sent.size(); ++i)
    EXPECT_TRUE(protocol::decode<protocol::ProduceRequest>(requests[i].body, requests[i].version()) ==
                sent[i]);
}

TEST_F(Tls, RepliesFromMemoryAndFilesArriveWholeEvenJustBeforeAClose) {
  const std::string contents = noise(size_t{4} << 20);
  const auto file = server_loop.disk().open("/records", runtime::OpenMode::write).value();
  ASSERT_TRUE(file->write(0, as_bytes(contents)));
  for (int round = 0; round < 60; ++round) {
    protocol::FetchResponse response;
    auto& partitions = response.responses.emplace_back().partitions;
    for (uint64_t count = 1 + world.random().below(3); count > 0; --count) {
      runtime::Payload records;
      const size_t position = any_size();
      records.append(runtime::FileSlice::of(file, position, any_size()));
      partitions.emplace_back().records = world.random().one_in(2) ? records : records.gather().value();
    }
    std::optional<Result<protocol::FetchResponse>> answer;
    client.send(protocol::FetchRequest{}, 60s, [&](auto given) { answer = std::move(given); });
    ASSERT_TRUE(world.run_until([&] { return !requests.empty(); }));
    rpc::Reply reply = rpc::Reply::of(protocol::encode(response, requests.front().version()));
    if (round % 2 == 0) reply.kind = rpc::Reply::Kind::close;
    requests.front().reply(std::move(reply));
    requests.clear();
    ASSERT_TRUE(world.run_until([&] { return answer.has_value(); }));
    ASSERT_TRUE(*answer) << answer->error().message;
    EXPECT_TRUE(**answer == response);
    world.run_for(10ms);
  }
}

struct Stalled final : runtime::SocketEvents {
  void on_readable() override {
    std::array<uint8_t, 16> ignored{};
    closed = !socket->read(ignored);
  }
  void on_writable() override {}

  std::unique_ptr<runtime::Socket> socket;
  bool closed = false;
};

TEST_F(Tls, StalledHandshakesAreBoundedInNumberAndTime) {
  std::deque<Stalled> stalled(2100);
  for (Stalled& each : stalled) {
    client_loop.network().dial({"server", 9092}, [&](auto socket) {
      each.socket = std::move(socket.value());
      each.socket->attach(client_loop, each);
      const ByteSpan start_of_a_record = as_bytes("\x16\x03\x01");
      EXPECT_TRUE(each.socket->write({&start_of_a_record, 1}, false));
    });
  }
  world.run_for(1s);
  EXPECT_EQ(std::ranges::count(stalled, false, &Stalled::closed), 2048);
  EXPECT_EQ(who_am_i(), "User:CN=ann");
  world.run_for(30s);
  EXPECT_EQ(std::ranges::count(stalled, false, &Stalled::closed), 0);
  EXPECT_NE(client.versions(), nullptr) << "one that was admitted stays";
}

}  // namespace
}  // namespace skidway::security
