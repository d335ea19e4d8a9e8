#include "guarded.h"
#include "protocol/messages/produce_request.h"
#include "security/credentials.h"
#include "security/sasl_server.h"
#include "security/scram.h"

namespace skidway::security {
namespace {

using namespace std::string_view_literals;

TEST(Plain, TheMessagesOfTheRfcAreRead) {
  EXPECT_EQ(PlainMessage::parse("\0tim\0tanstaaftanstaaf"sv)->password, "tanstaaftanstaaf");
  EXPECT_EQ(PlainMessage::parse("Ursel\0Kurt\0xipj3plmq"sv)->acts_as, "Ursel");
  for (const std::string_view message : {""sv, "\0a"sv, "\0a\0"sv, "\0\0b"sv, "\0a\0b\0"sv})
    EXPECT_FALSE(PlainMessage::parse(message));
}

class Sasl : public Guarded, public testing::WithParamInterface<const char*> {
 protected:
  Sasl() {
    const auto settings = listener_with("SASL_PLAINTEXT", {{"sasl.enabled.mechanisms", GetParam()},
                                                           {"sasl.jaas.config", module + "user_ann=secret;"},
                                                           {"connections.max.reauth.ms", "10000"}});
    metadata::Users users;
    if (const auto ann = parse_scram_user(fmt::format("{}=[name=ann,password=secret]", GetParam())))
      users["ann"][ann->mechanism] = ann->credential;
    directory->replace(users);
    gate = make_gate(settings, nullptr, SaslServer::load(server_loop, settings, "", directory).value());
    log_in_with("secret");
  }

  void log_in_with(const std::string& password, const std::string& mechanism = GetParam()) {
    const config::Properties properties{
        {"security.protocol", "SASL_PLAINTEXT"},
        {"sasl.mechanism", mechanism},
        {"sasl.jaas.config", module + "username=ann password=" + password + ";"}};
    client_loop.network().set_credentials(load_tool_credentials(client_loop, properties, "").value());
  }

  const std::string module = "org.apache.kafka.common.security.plain.PlainLoginModule required ";
  std::shared_ptr<UserDirectory> directory = std::make_shared<UserDirectory>();
};

INSTANTIATE_TEST_SUITE_P(Mechanisms, Sasl, testing::Values("PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"));

TEST_P(Sasl, ARequestCarriesTheUser) { EXPECT_EQ(who_am_i(), "User:ann"); }

TEST_P(Sasl, AWrongPasswordIsRefusedAfterADelayAndAudited) {
  log_in_with("wrong");
  const Instant began = world.now();
  EXPECT_TRUE(who_am_i().contains("invalid credentials"));
  EXPECT_GE(world.now() - began, 100ms);
  EXPECT_EQ(world.times_logged("the user or the password is wrong (user 'ann')"), 1);
}

TEST_P(Sasl, AClientWithAnotherMechanismOrNoneIsToldOrClosed) {
  log_in_with("secret", GetParam() == "PLAIN"sv ? "SCRAM-SHA-256" : "PLAIN");
  EXPECT_TRUE(who_am_i().ends_with(fmt::format("has only {}", GetParam())));
  client_loop.network().set_credentials(nullptr);
  EXPECT_TRUE(who_am_i().contains("ended"));
  EXPECT_EQ(world.times_logged("it sent Metadata before logging in"), 1);
}

TEST_P(Sasl, AClientRenewsItsSessionBetweenPipelinedRequestsAndAfterAPause) {
  ASSERT_EQ(who_am_i(), "User:ann");
  int answered = 0;
  std::set<uint16_t> ports;
  for (int round = 0; round < 100; ++round) {
    for (int i = 0; i < 3; ++i) {
      client.send(protocol::ProduceRequest{}, 60s,
                  [&](const auto& answer) { answered += answer.has_value(); });
      world.run_for(round == 50 ? 0s : 100ms);
    }
    for (; world.run_until([&] { return !requests.empty(); }, 50ms); requests.pop_front()) {
      ports.insert(requests.front().peer->remote.port);
      requests.front().reply(
          rpc::Reply::of(protocol::encode(protocol::ProduceResponse{}, requests.front().version())));
    }
    if (round == 49) world.run_for(1min);
  }
  EXPECT_EQ(answered, 300);
  EXPECT_EQ(ports.size(), 1U);
}

TEST_P(Sasl, ARemovedUserIsOutWhenItsSessionEnds) {
  ASSERT_EQ(who_am_i(), "User:ann");
  directory->replace({});
  EXPECT_EQ(who_am_i(), "User:ann");
  world.run_for(10s);
  EXPECT_EQ(who_am_i() == "User:ann", GetParam() == "PLAIN"sv) << "PLAIN's users are not in the directory";
}

}  // namespace
}  // namespace skidway::security
