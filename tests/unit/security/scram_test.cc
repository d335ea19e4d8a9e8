#include "security/scram.h"

#include <gtest/gtest.h>

#include "security/crypto.h"

namespace skidway::security {
namespace {

constexpr ScramMechanism sha_256 = ScramMechanism::sha_256;

// The exchange in RFC 7677, section 3.
constexpr const char* client_nonce = "rOprNGfwEbeRWgbNEkqO";
constexpr const char* server_nonce = "%hvYDpWUa2RaTCAfuxFIlj)hNlF$k0";
constexpr const char* client_first = "n,,n=user,r=rOprNGfwEbeRWgbNEkqO";
constexpr const char* server_first =
    "r=rOprNGfwEbeRWgbNEkqO%hvYDpWUa2RaTCAfuxFIlj)hNlF$k0,s=W22ZaJ0SNY7soEsUEjb6gQ==,i=4096";
constexpr const char* client_final =
    "c=biws,r=rOprNGfwEbeRWgbNEkqO%hvYDpWUa2RaTCAfuxFIlj)hNlF$k0,p=dHzbZapWIk4jUhN+"
    "Ute9ytag9zjfMHgsqmmiz7AndVQ=";
constexpr const char* server_final = "v=6rriTRBi23WpRR/wtup+mMhUZUn/dB5nLTJRsjl95G4=";

metadata::Users users_of(
    std::string_view argument = "SCRAM-SHA-256=[name=user,password=pencil,salt=W22ZaJ0SNY7soEsUEjb6gQ==]") {
  const ScramUser user = parse_scram_user(argument).value();
  metadata::Users users;
  users[user.name][user.mechanism] = user.credential;
  return users;
}

TEST(Scram, TheServerAnswersAsInTheRfc) {
  ScramServer server(sha_256, server_nonce);
  EXPECT_EQ(server.challenge(client_first, users_of()).value(), server_first);
  EXPECT_EQ(server.verify(client_final).value(), server_final);
}

TEST(Scram, TheClientAsksAsInTheRfcAndChecksTheServer) {
  ScramClient client(sha_256, client_nonce);
  EXPECT_EQ(client.begin("user"), client_first);
  const ScramClient::Challenge challenge = client.read_challenge(server_first).value();
  EXPECT_EQ(client.prove(salted_password(sha_256, "pencil", challenge.salt, challenge.iterations)),
            client_final);
  EXPECT_TRUE(client.verify(server_final));
  for (const char* forged : {"", "v=", "e=other-error", "v=7rriTRBi23WpRR/wtup+mMhUZUn/dB5nLTJRsjl95G4="})
    EXPECT_FALSE(client.verify(forged)) << forged;
}

TEST(Scram, AProofThatIsChangedCutOrReplayedFails) {
  const metadata::Users users = users_of();
  ScramServer server(sha_256, server_nonce);
  ASSERT_TRUE(server.challenge(client_first, users));
  const std::string whole = client_final;
  for (size_t i = 0; i + 2 < whole.size(); ++i) {
    std::string changed = whole;
    changed[i] ^= 1;
    EXPECT_FALSE(server.verify(changed)) << changed;
    EXPECT_FALSE(server.verify(whole.substr(0, i))) << i;
  }
  ScramServer later(sha_256, "another");
  ASSERT_TRUE(later.challenge(client_first, users));
  EXPECT_FALSE(later.verify(client_final));
}

TEST(Scram, AnUnknownUserGetsAStableChallengeOfTheSameShape) {
  const metadata::Users users = users_of("SCRAM-SHA-256=[name=user,password=pencil,iterations=8192]");
  const auto challenge_of = [&](const std::string& user) {
    ScramClient client(sha_256, "a");
    return client.read_challenge(ScramServer(sha_256, "b").challenge(client.begin(user), users).value())
        .value();
  };
  EXPECT_EQ(challenge_of("eve").iterations, 8192);
  EXPECT_EQ(challenge_of("eve").salt.size(), challenge_of("user").salt.size());
  EXPECT_EQ(challenge_of("eve").salt, challenge_of("eve").salt);
  EXPECT_NE(challenge_of("eve").salt, challenge_of("mallory").salt);
}

TEST(Scram, ANameMayHoldCommasAndEqualSigns) {
  ScramServer server(sha_256, "b");
  ASSERT_TRUE(server.challenge(ScramClient(sha_256, "a").begin("a,b=2C"), {}));
  EXPECT_EQ(server.user(), "a,b=2C");
}

TEST(Scram, MalformedAndPresumptuousMessagesAreRefused) {
  for (const char* first :
       {"", "n", "n,", "n,,", "p=tls-unique,,n=a,r=b", "n,,n=a", "n,,n=,r=b", "n,,n=a=b,r=c",
        "n,,m=x,n=a,r=b", "n,a=admin,n=a,r=b", "n,,n=a,r=b\n", "n,,n=a,r=b,tokenauth=true"}) {
    EXPECT_FALSE(ScramServer(sha_256, "b").challenge(first, {})) << first;
  }
  for (const char* first : {"", "r=x,s=YQ==,i=4096", "r=a,s=YQ==,i=4096", "r=ab,s=!,i=4096",
                            "r=ab,s=YQ==,i=1", "r=ab,s=YQ==,i=2000000000"}) {
    EXPECT_FALSE(ScramClient(sha_256, "a").read_challenge(first)) << first;
  }
}

TEST(Scram, AUserForFormattingIsGivenByPasswordOrSalted) {
  const std::string salted = to_base64(salted_password(sha_256, "pencil", "salt", 4096));
  EXPECT_EQ(users_of("SCRAM-SHA-256=[name=\"a\", salt=c2FsdA==, saltedpassword=\"" + salted + "\"]"),
            users_of("SCRAM-SHA-256=[name=a,password=pencil,salt=c2FsdA==]"));
  for (const char* text :
       {"hunter2", "SCRAM-SHA-1=[name=a,password=hunter2]", "SCRAM-SHA-256=[", "SCRAM-SHA-256=[name=a]",
        "SCRAM-SHA-256=[password=hunter2]", "SCRAM-SHA-256=[name=a,password=x,hunter2]",
        "SCRAM-SHA-256=[name=a,saltedpassword=YQ==]",
        "SCRAM-SHA-256=[name=a,password=hunter2,iterations=1]"}) {
    const Result<ScramUser> user = parse_scram_user(text);
    ASSERT_FALSE(user) << text;
    EXPECT_FALSE(user.error().message.contains("hunter2"));
  }
}

}  // namespace
}  // namespace skidway::security
