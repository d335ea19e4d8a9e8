#include "security/principal_rules.h"

#include <gtest/gtest.h>

namespace skidway::security {
namespace {

std::string mapped(std::string_view rules, const std::string& name) {
  return PrincipalRules::parse(rules).value().apply(name).value_or("no match");
}

TEST(PrincipalRules, TheFirstThatMatchesTheWholeNameDecides) {
  const std::string rules = "RULE:^CN=(.*?),OU=Apps$/$1/L,\n  RULE:CN=(.*),OU=(.*)/$2-$1/U , DEFAULT";
  EXPECT_EQ(mapped(rules, "CN=Billing,OU=Apps"), "billing");
  EXPECT_EQ(mapped(rules, "CN=Ann,OU=Staff"), "STAFF-ANN");
  EXPECT_EQ(mapped(rules, "O=x,CN=Ann,OU=Staff"), "O=x,CN=Ann,OU=Staff");
  EXPECT_EQ(mapped("RULE:CN=a/b/", "CN=ab"), "no match");
}

TEST(PrincipalRules, AReplacementIsReadAsKafkaReadsIt) {
  EXPECT_EQ(mapped(R"(RULE:CN=a\/(.*)/\$\/$1/)", "CN=a/b"), "$/b");
  EXPECT_EQ(mapped("RULE:CN=(.*)/$12@$4/", "CN=a"), "a2@$4");
  EXPECT_EQ(mapped("RULE:(.*)/$1!/", "CN=a"), "CN=a!!");
}

TEST(PrincipalRules, WhatIsNoRuleIsRefused) {
  for (const char* text :
       {"default", "DEFAULTS", "RULE:a", "RULE:a/b", "RULE:a/b/X", "RULE:(/b/", "RULE:a\\"})
    EXPECT_FALSE(PrincipalRules::parse(text)) << text;
}

}  // namespace
}  // namespace skidway::security
