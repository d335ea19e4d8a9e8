#include "security/jaas.h"

#include <gtest/gtest.h>

namespace skidway::security {
namespace {

TEST(Jaas, AnEntryHasBareAndQuotedValuesAndComments) {
  const JaasEntry expected{{"a.B", {{"user_ann-1", "a;b=\"c\"\\ //\n!"}, {"debug", "true"}, {"x", "${y}"}}},
                           {"c.D", {}}};
  EXPECT_EQ(parse_jaas_entry(R"(a.B REQUIRED /* first */ user_ann-1="a;b=\"c\"\\ //\n\41" // more
                                debug = true x='${y}';c.D optional ;)")
                .value(),
            expected);
}

TEST(Jaas, AFileHasNamedEntriesThatMayReferToSystemProperties) {
  const config::Properties properties = system_properties_in(" -Xmx1G\t-Dword=a=b -Dflag");
  const auto entries =
      parse_jaas_file("KafkaServer { a.B required p=\"<${word}>\"; };\r\nin.KafkaServer{};", properties);
  EXPECT_EQ(entries.value().at("KafkaServer").at(0).option("p"), "<a=b>");
  EXPECT_TRUE(entries->at("in.KafkaServer").empty());
  EXPECT_FALSE(parse_jaas_file("A { a.B required p=\"${absent}\"; };", properties));
  EXPECT_FALSE(parse_jaas_file("A {}; A {};", properties));
}

TEST(Jaas, AnErrorNamesTheLineAndShowsNoText) {
  const std::string whole = "A {\n a.B required\n password=\"hunter2\"; };";
  for (size_t size = 1; size < whole.size(); ++size) {
    const auto cut = parse_jaas_file(whole.substr(0, size), {});
    ASSERT_FALSE(cut) << size;
    EXPECT_FALSE(cut.error().message.contains("hunt"));
  }
  EXPECT_EQ(parse_jaas_entry("a.B required\np hunter2;").error().message,
            "line 2 is not JAAS: '=' is missing");
}

}  // namespace
}  // namespace skidway::security
